from pathlib import Path

from client import stream

print("Sammanfattning av mötet:", flush=True)
for choice in stream("Sammanfatta mötet kort.", Path("protokoll.txt").read_text(), timeout=None):
    print(choice["delta"].get("content") or "", end="", flush=True)
print()
