"""What was asked of a model and what it said, in no provider's terms."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from replay.traffic import jsonvalue
from replay.traffic.jsonvalue import Json, Path

type Role = Literal["system", "user", "assistant", "tool"]

CLOSING_TOOLS = ("final_answer", "final_result")


class Stop(StrEnum):
    END = "end"
    TOOLS = "tools"
    LENGTH = "length"
    REFUSAL = "refusal"


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: Json
    """Parsed; the text as it came if that is not JSON."""
    id: str = ""
    namespace: str = ""
    form: Json = field(default=None, compare=False, repr=False)
    """Where a protocol has several kinds of call: this one as it was sent, so that a repeat is like it."""

    @property
    def full_name(self) -> str:
        return f"{self.namespace}.{self.name}" if self.namespace else self.name

    @property
    def arguments_text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else jsonvalue.dump(self.arguments)


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Turn:
    """A model's answer. Only the first choice or candidate counts."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Stop | None = None
    usage: Usage = Usage()
    error: str = ""
    complete: bool = True
    """False for a stream that ended without saying that it had."""

    @property
    def is_closing(self) -> bool:
        """Whether it is meant for the user, in words or through a framework's tool for ending the run."""
        return all(call.name in CLOSING_TOOLS for call in self.calls)

    @property
    def said(self) -> str:
        """What a closing turn tells the user."""
        values = (value for call in self.calls for _, value in jsonvalue.leaves(call.arguments))
        return ("\n".join(map(str, values)) or self.text) if self.is_closing else ""


@dataclass(frozen=True, slots=True)
class Item:
    """One piece of a conversation. Reasoning is left out: clients differ on sending it back."""

    role: Role
    kind: Literal["text", "call", "result", "other"]
    value: Json
    """The text, the call's parsed arguments, the result as sent, or the raw block (an image, say)."""
    path: Path = ()
    """Where the value sits in the request's body."""
    name: str = ""
    call_id: str = ""
    is_error: bool = False


@dataclass(frozen=True, slots=True)
class ToolDeclaration:
    name: str
    description: str = ""
    parameters: Json = None
    read_only: bool | None = None
    idempotent: bool = False


@dataclass(frozen=True, slots=True)
class Prompt:
    model: str = ""
    items: tuple[Item, ...] = ()
    tools: tuple[ToolDeclaration, ...] = ()
    streamed: bool = False
    follows: str = ""
    """The id of an earlier response that stands for the history, where the server keeps that."""
    answer_schema: Json = None
    """The JSON Schema that the answer must fit; `{}` if any JSON will do."""
    options: dict[str, Json] = field(default_factory=dict)
    """The rest of the request, such as the temperature. A recorded answer is given whatever they are."""

    @property
    def goes_on(self) -> bool:
        """Whether the model is asked to go on from its own earlier turns."""
        return bool(self.follows) or any(item.role == "assistant" for item in self.items)

    def since_last_answer(self) -> list[Item]:
        return list(self.around_last_answer()[-1])

    def around_last_answer(self) -> tuple[tuple[Item, ...], tuple[Item, ...], tuple[Item, ...]]:
        """The items before the model's last turn, that turn, and what is new since."""
        items = self.items
        end = len(items)
        while end and items[end - 1].role != "assistant":
            end -= 1
        start = end
        while start and items[start - 1].role == "assistant":
            start -= 1
        return items[:start], items[start:end], items[end:]


def parse_arguments(value: Json) -> Json:
    """Arguments as a value, whether they came as JSON text or as an object."""
    if not isinstance(value, str):
        return {} if value is None else value
    return jsonvalue.parse(value, default=value) if value.strip() else {}
