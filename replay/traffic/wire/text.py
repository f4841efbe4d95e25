"""Text files as people save them."""

import io
import json

from replay.errors import ReplayError


def decode_text(data: bytes, name: str) -> str:
    """UTF-8 or UTF-16, with or without a byte order mark, and with any line ends."""
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ReplayError(
            f"{name}, line {line}: the text is not {error.encoding.upper()}. Save it as UTF-8."
        ) from error
    if text.lstrip().startswith("```") and text.rstrip().endswith("\n```"):
        raise ReplayError(f"{name} is a Markdown code block. Remove its first and last line, with the ```.")
    return text
