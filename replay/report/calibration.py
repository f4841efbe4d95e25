"""What calibration found: YAML to paste, and remarks on the rest."""

import json
from collections.abc import Iterator

from replay.playback.variation import Variation
from replay.runner.calibrate import Calibration
from replay.traffic.jsonvalue import brief
from replay.traffic.text import counted


def masks_yaml(found: Calibration) -> Iterator[str]:
    reasons: dict[object, Variation] = {each.mask: each for each in found.proposed}
    yield "masks:"
    for kind, texts in found.masks:
        if texts:
            yield f"  {kind}:"
        for text in texts:
            if reason := reasons.get((kind, text)):
                yield f"    # {_described(reason)}"
                if reason.effect:
                    yield f"    # It reaches the arguments of {spelled_out(reason.effect)}."
            quoted = "'{}'".format(text.replace("'", "''")) if text.isprintable() else json.dumps(text)
            yield f"    - {quoted}"


def remarks(found: Calibration) -> Iterator[str]:
    for each in found.unmasked:
        if not each.varies:
            yield f"Changed since the recording, so not masked: {_described(each)}"
        elif each.mask is None:
            yield f"Varies, but no narrow mask fits: {_described(each)}"
        else:
            yield f"Varies, but a mask would reach the arguments of {each.effect}: {_described(each)}"
    if any(not each.varies for each in found.unmasked):
        yield "If a change is meant, record again. If the value only moves slowly, write a mask for it."
    if any(each.varies and each.mask for each in found.unmasked):
        yield "If any value is right there, add --mask-effects. A wrong one would then not count as harm."
    yield from found.notes
    masks = "With these masks" if found.proposed else "No mask is proposed, and"
    result = found.result
    yield f"{masks} the replay is `{result.verdict}`: {result.summary} ({counted(found.runs, 'run')})."


def _described(variation: Variation) -> str:
    recorded, *runs = (brief(value, 40) for value in variation.values)
    return spelled_out(f"{variation.where}: {recorded}, then {', '.join([*dict.fromkeys(runs)][:2])}")


def spelled_out(text: str) -> str:
    """YAML has more line breaks than a terminal has, and any of them would end a comment."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
