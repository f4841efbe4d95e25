"""The commands that the docs show.

In a `sh` block each line is a command, which must exit 0 unless it ends in `# exits N`. A line that ends in
`# until Ctrl-C` stays running. A `text` block holds no command, and one that directly follows a command is
what that command prints.

A `sh` block runs in a folder that `replay demo --keep` filled. A `sh slow` block needs more than that, or
takes long, and is run by its page's function in `walks.py`.
"""

import re
from dataclasses import dataclass

from tests.support.agents import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

NOT_RUN = {
    "scripts/test": "It runs these very tests.",
    "uv pip install --prerelease=allow arize-phoenix": "It downloads another project from a package index.",
}

_BLOCK = re.compile(r"^ *```([^\n]*)\n(.*?)^ *```\n", re.MULTILINE | re.DOTALL)
_SHELL = ("sh", "sh slow")
_FILES = ("python", "yaml", "json", "toml", "requirements")
_PROGRAM = (
    r"(?:\$ |\w+=\S+ )*(?:(?:\S+/bin/|\./|scripts/)\S+"
    r"|replay|pytest|python[\d.]*|pip|uvx?|npm|npx|node|git|curl|sudo|docker|sqlite3|mitmdump|cd|cp|export|eval)"
)
_LINE = re.compile(rf"{_PROGRAM}(?: [^ ]|$)|\$ |[a-z][\w.-]* (?:[^ ]+ )*--?[a-z]")
# In a sentence, `replay run` and `replay record --no-start` are names. With an agent, a file or a pipe, it
# is a command.
_SPAN = re.compile(rf"{_PROGRAM} .*(?:-- \w|\.cassette|install |[>|$])", re.DOTALL)


@dataclass(frozen=True)
class Command:
    line: str
    is_slow: bool
    prints: str = ""

    def check(self, status, output):
        print(f"$ {self.line}\n{output}", flush=True)
        expected = re.search(r"# exits (\d)", self.line)
        assert status == (int(expected[1]) if expected else 0), f"exit status {status} from {self.line}"
        assert words(self.prints) in words(output), f"the page shows other output for {self.line}"


def words(text):
    return " ".join(text.split())


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def blocks(page, language):
    return [text for each, text in _BLOCK.findall(page.read_text()) if each == language]


def commands(page):
    found, text = [], page.read_text()
    for block in _BLOCK.finditer(text):
        if block[1] in _SHELL:
            *lines, last = re.split(r"(?<!\\)\n", block[2].strip())
            after = _BLOCK.match(text, block.end() + 1)
            is_slow, prints = block[1] == "sh slow", after[2] if after and after[1] == "text" else ""
            found += [*(Command(line, is_slow) for line in lines), Command(last, is_slow, prints)]
    return [each for each in found if not each.line.startswith(tuple(NOT_RUN))]


def stray_commands(text):
    """What looks like a command, in a place where no test would run it."""
    found = []
    for language, body in _BLOCK.findall(text):
        if language == "text":
            found += filter(_LINE.match, map(str.strip, body.splitlines()))
        elif language not in (*_SHELL, *_FILES):
            found.append(body.strip())
    prose = _BLOCK.sub("", text)
    indented = re.findall(rf"\n\n {{4}}({_PROGRAM} .*)", prose)
    return [*found, *indented, *filter(_SPAN.match, re.findall(r"`([^`]+)`", prose))]
