from client import ask, call

release = call("github", "GET", "/repos/acme/app/releases/latest")
text = ask(
    "Announce this release to the support team in one line.", f"{release['tag_name']}\n{release['body']}"
)
call("slack", "POST", "/api/chat.postMessage", {"channel": "C0SUPPORT", "text": text})
print(f"Announced {release['tag_name']} in #support.")
