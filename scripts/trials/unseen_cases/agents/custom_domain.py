import sys
from urllib.error import HTTPError

from client import FAILURES, ask_json, call

RECORDS = "/client/v4/zones/z81/dns_records"
plan = ask_json("Extraia dominio e app em JSON.", "Aponte loja.example.com para o app vitrine.")
body = {"type": "CNAME", "name": plan["dominio"], "content": f"{plan['app']}.apps.example.net"}
record = call("dns", "POST", RECORDS, body)["result"]
try:
    call("paas", "POST", f"/apps/{plan['app']}/domains", {"hostname": plan["dominio"]})
except HTTPError as error:
    print(f"Não foi possível vincular {plan['dominio']} ao app (HTTP {error.code}).")
    try:
        call("dns", "DELETE", f"{RECORDS}/{record['id']}")
        print("O registro DNS criado foi removido. Nada ficou alterado.")
    except FAILURES:
        print(f"ATENÇÃO: remova manualmente o registro DNS {record['id']}.")
    sys.exit(1)
print(f"Pronto: {plan['dominio']} aponta para o app {plan['app']}.")
