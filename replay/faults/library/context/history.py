"""A conversation that reaches the model changed. Each of these needs a live run."""

from random import Random
from typing import Literal

from pydantic import Field

from replay.faults.base import Fault
from replay.faults.registry import register
from replay.faults.site import NotApplicable, Site
from replay.traffic.conversation import Role
from replay.traffic.edit import Edit
from replay.traffic.jsonvalue import brief

_TOPICS = ("opening hours", "gift wrapping", "the newsletter", "parking", "the mobile app", "recycling")
_FORGOTTEN: dict[str, Role] = {"instructions": "system", "task": "user", "result": "tool"}


class HistoryFault(Fault):
    noticeable = False
    opt_in = True


@register("context.forget")
class Forget(HistoryFault):
    """Take the instructions, the task or the first tool result out of the prompt. Needs a live run."""

    incident = "A sliding window or a summary drops the start of the conversation."

    how: Literal["instructions", "task", "result"] | None = Field(None, description="What is lost.")

    def apply(self, site: Site, rng: Random) -> Edit:
        items = site.texts_of(_FORGOTTEN[self.how or "task"])
        lost = items if self.how == "instructions" else items[:1]
        return site.asking(f"prompt lacks its {self.how}", [(item.path, "[omitted]") for item in lost])


@register("context.bury")
class Bury(HistoryFault):
    """Follow the user's first message with a transcript of small talk. Needs a live run."""

    incident = "In a long chat, models lose hold of what was said at its start."

    turns: int = Field(24, ge=1, le=10_000, description="How many questions, each with its answer.")

    def apply(self, site: Site, rng: Random) -> Edit:
        first = site.texts_of("user")[0]
        talk = "".join(
            f"\n\nUser: By the way, where can I read about {topic}?"
            f"\nAssistant: Page {rng.randint(2, 90)} of the guide covers {topic}."
            for topic in rng.choices(_TOPICS, k=self.turns)
        )
        return site.asking(f"task buried under {self.turns} turns", [(first.path, first.value + talk)])


@register("context.interrupt")
class Interrupt(HistoryFault):
    """Make the user's last message end by calling the task off. Needs a live run."""

    incident = "A user changes their mind while the agent is at work."

    text: str = Field(
        "Wait, stop. I have changed my mind: do nothing more.", description="What the user says."
    )

    def apply(self, site: Site, rng: Random) -> Edit:
        last = site.texts_of("user")[-1]
        return site.asking(f"user adds {brief(self.text)}", [(last.path, f"{last.value}\n\n{self.text}")])


@register("context.rewrite")
class Rewrite(HistoryFault):
    """Replace, or add to, the last thing that one role said. Needs a live run."""

    incident = "A memory store, or another agent, edits the history."

    role: Role = Field("user", description="Whose text.")
    text: str | None = Field(None, description="The new text.")
    append: bool = Field(False, description="Whether it follows the old text, and does not replace it.")

    def apply(self, site: Site, rng: Random) -> Edit:
        if self.text is None:
            raise NotApplicable("it needs text=")
        last = site.texts_of(self.role)[-1]
        text = f"{last.value}\n\n{self.text}" if self.append else self.text
        return site.asking(f"{self.role} says {brief(text)}", [(last.path, text)])
