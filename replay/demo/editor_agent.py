"""An agent that has the model proofread a file, and saves whatever comes back. Standard library only."""

import json
import sys
from pathlib import Path
from urllib.request import Request, urlopen

URL = "http://127.0.0.1:0"
PROMPT = "Mend the typos. Answer with the whole text and nothing else."


def proofread(text: str) -> str:
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": text}]
    streaming = {"stream": True, "stream_options": {"include_usage": True}}
    question = json.dumps({"model": "gpt-4o-mini", "messages": messages, **streaming}).encode()
    lines = urlopen(Request(f"{URL}/v1/chat/completions", question, {"Content-Type": "application/json"}))
    events = (json.loads(line[6:]) for line in lines if line.startswith(b"data: {"))
    return "".join(choice["delta"].get("content") or "" for event in events for choice in event["choices"])


if __name__ == "__main__":
    document = Path(sys.argv[1])
    document.write_text(proofread(document.read_text()) + "\n")
    print(f"Saved {document}.")
