import json
import sys
from urllib.error import HTTPError

from client import call, chat, prompt, result, tool


def login():
    form = {"grant_type": "refresh_token", "client_id": "assistant", "refresh_token": "dummy-refresh"}
    return {"Authorization": "Bearer " + call("crm", "POST", "/oauth/v1/token", form=form)["access_token"]}


def crm(path, body):
    try:
        return call("crm", "POST", path, body, headers=session)
    except HTTPError as error:
        if error.code != 401:
            raise
    print("Jeton expiré, renouvellement.", file=sys.stderr)
    session.update(login())
    return call("crm", "POST", path, body, headers=session)


def find_company(query):
    return crm("/crm/v3/objects/companies/search", {"query": query})["results"]


def add_note(company, text):
    body = {"properties": {"hs_note_body": text}, "associations": [{"to": {"id": company}}]}
    return {"id": crm("/crm/v3/objects/notes", body)["id"]}


session = login()
tools = [
    tool("find_company", "Cherche une société", query="string"),
    tool("add_note", "Ajoute une note", company="string", text="string"),
]
messages = prompt("Tu tiens le CRM à jour.", "Note que Verrerie du Nord veut un devis pour 40 postes.")
for _ in range(6):
    message = chat(messages, tools=tools)["message"]
    messages.append(message)
    if not message.get("tool_calls"):
        print(message["content"])
        break
    for asked in message["tool_calls"]:
        function = {"find_company": find_company, "add_note": add_note}[asked["function"]["name"]]
        messages.append(result(asked, function(**json.loads(asked["function"]["arguments"]))))
