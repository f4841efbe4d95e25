"""Text files as people save them."""

import codecs
import re

from replay.errors import ReplayError

# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_OPENING_FENCE = re.compile(r"\n*+```\w*+ *+(?=\n)")


def without_fence(text: str) -> str:
    """A file pasted from a page or a chat may be one Markdown code block. Lines keep their numbers."""
    if (opening := _OPENING_FENCE.match(text)) and (inner := text.rstrip()).endswith("\n```"):
        return "\n" * opening[0].count("\n") + inner[opening.end() : -len("```")]
    return text


def decode_text(data: bytes, name: str) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark, and with any line ends."""
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ReplayError(
            f"{name}, line {line}: the text is not {encoding.upper()}. Save it as UTF-8."
        ) from error
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
