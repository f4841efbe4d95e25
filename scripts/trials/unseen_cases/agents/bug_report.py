import sys

from client import FAILURES, ask, call

title = ask("Napisz tytuł zgłoszenia błędu.", "Po aktualizacji eksport PDF gubi polskie znaki.")
fields = {"project": {"key": "DOK"}, "issuetype": {"name": "Bug"}, "summary": title}
try:
    issue = call("jira", "POST", "/rest/api/2/issue", {"fields": fields}, timeout=2)
except FAILURES:
    print("Jira nie odpowiedziała, więc nie wiem, czy zgłoszenie powstało.")
    print(f"Nie ponawiam, żeby nie zrobić duplikatu. Poszukaj w projekcie DOK: „{title}”.")
    sys.exit(2)
print(f"Utworzono zgłoszenie {issue['key']}: {title}")
