"""`--fault A B` and `--policy A B`, which click would take only as a repeated option."""

import os
import re
from collections.abc import Sequence

_FAULT = re.compile(r"[\w*]+\.[\w*]+([@,].*)?", re.DOTALL)
_FILE_SUFFIXES = (".cassette", ".py", ".js", ".sh")


def with_options_repeated(words: Sequence[str]) -> list[str]:
    result: list[str] = []
    for index, word in enumerate(words):
        if word == "--":
            return [*result, *words[index:]]
        option = result[-2] if len(result) > 1 else ""
        is_fault = _FAULT.fullmatch(word) and not word.endswith(_FILE_SUFFIXES) and not os.path.exists(word)
        is_policy = word.lower().endswith((".yaml", ".yml", ".json")) and not word.startswith("-")
        if (option == "--fault" and is_fault) or (option == "--policy" and is_policy):
            result.append(option)
        result.append(word)
    return result
