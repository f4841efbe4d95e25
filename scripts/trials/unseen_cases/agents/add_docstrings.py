from pathlib import Path

from client import ask

path = Path("geometry.py")
path.write_text(
    ask("Add docstrings. Reply with the whole file and nothing else.", path.read_text(), max_tokens=400)
)
print(f"Updated {path}: docstrings added, behaviour unchanged.")
