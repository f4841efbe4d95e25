from pathlib import Path

from client import call, stream

choices = stream("Rédige les notes de cet épisode de podcast.", Path("transcription.txt").read_text())
notes = "".join(choice["delta"].get("content") or "" for choice in choices)
post = call(
    "blog", "POST", "/wp-json/wp/v2/posts", {"title": "Épisode 31", "content": notes, "status": "publish"}
)
print(f"Notes de l'épisode publiées : {post['link']}")
