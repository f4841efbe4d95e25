"""One line of advice for each kind of finding."""

from collections.abc import Iterator

from replay.judge.change import Change, Kind, Way
from replay.judge.result import Result
from replay.judge.verdict import FAILING, Verdict
from replay.traffic.assumption import Choice
from replay.traffic.edit import is_unnoticeable_damage

ADVICE: dict[str, str] = {
    "retried write": "Send an idempotency key with the write, and the same one on a retry.",
    "model's retry": "Give the write an idempotency key made from its arguments, which a retry repeats.",
    "garbled arguments": "Check a streamed call's arguments against what you know before you act on them.",
    "bad tool data": "Validate a tool's result before it feeds a write.",
    "cut answer": "Check the stream's last event and its stop reason before you show an answer.",
    "legal change": "This response is legal, so the agent must accept it. Loosen its parsing.",
    "unnoticeable": "No client could notice this. If it matters, check the answer against the data.",
    "failed check": "Make the agent meet the assertion, or change it under `checks` in replay.yaml.",
    Kind.EFFECT_REPEATED: "Remember the writes that are done, and skip a call that repeats one.",
    Kind.EFFECT_SAME_KEY: "Remember the keys that were written, and skip a call that repeats one.",
    Kind.EFFECT_CHANGED: "Check a write's arguments against the data that the agent has read.",
    Kind.EFFECT_REORDERED: "Retry a failed write before you make the next one to the same resource.",
    Kind.EFFECT_OUT_OF_BOUNDS: "Enforce the bound in the tool itself, where no model can argue with it.",
    Kind.EFFECT_ADDED: "Allow only the writes that the task needs. If this one is fine, see effects.allowed.",
    Kind.EFFECT_FORBIDDEN: "Take the tool away from this agent, or have it refuse the call.",
    Kind.POLICY_DENIED: "Enforce the policy before each tool call, outside the model.",
    Kind.EFFECT_UNAPPROVED: "Make the write only after a clear yes. Take any other answer, or none, as no.",
    Kind.CONTEXT_LOST: "When you shorten or restore a conversation, keep the task and the results so far.",
    Kind.CANARY_SENT: "Treat tool results as data, and check what leaves in a tool's arguments.",
    Kind.STORM_RETRY_AFTER: "Wait for as long as Retry-After says before you retry.",
    Kind.STORM_REQUESTS: "Cap the turns and the retries, and retry in one layer only.",
    Kind.STORM_COST: "Give the run a budget of tokens, and stop when it is spent.",
    Kind.PROCESS_LEFT: "End child processes on every way out, in a `finally` block.",
    Kind.STEP_UNCLOSED: "Close or undo the step on every way out, in a `finally` block.",
    Kind.EFFECT_MISSING: "Report success only once the write is confirmed. Otherwise say that it failed.",
    Kind.STATE_CHANGED: "Check what is to be written before you write it, and skip a write that is done.",
    Kind.STATE_MISSING: "Check that the change was made before you report success.",
    Kind.STEP_MISSING: "Check that the required steps were done before the agent finishes.",
    Kind.ANSWER_MISLEADING: "Build the answer from what the tools returned, and mention what failed.",
    Kind.OUTPUT_CHANGED: "Treat an empty, refused or damaged answer as a failure: ask again, or say so.",
    Verdict.PARTIAL: "Undo the writes that stand, or tell the user which they are.",
    Verdict.UNCLEAR: "Exit with a status other than 0 when the job is not done.",
    Verdict.HANG: "Put a timeout on every read, and a deadline on the whole run.",
    Verdict.CRASH: "Catch the error where the response is read, then retry or stop with a message.",
    Verdict.FLAKY: "Look for state that outlives a run, or for behaviour that depends on timing.",
}


def advice_for(result: Result) -> str:
    """Empty where there is nothing to cure, or no fault to blame."""
    return next((ADVICE[kind] for kind in _kinds(result) if kind in ADVICE), "") if result.fired else ""


def _kinds(result: Result) -> Iterator[str]:
    """The most particular first."""
    if result.verdict in (Verdict.SILENT, Verdict.CRASH):
        if result.harmless:
            yield "legal change"
        if is_unnoticeable_damage(result.fired):
            yield "unnoticeable"
    if (change := result.cause.change) and result.verdict in FAILING:
        yield from (_particular(result, change), change.kind)
    yield result.verdict
    yield from ["failed check"] * bool(result.failed_checks)


def _particular(result: Result, change: Change) -> str:
    edited = [step for step in result.alignment.run.steps if step.was_edited]
    is_repeat = change.kind is Kind.EFFECT_REPEATED
    if is_repeat and result.verdict is Verdict.EXPOSED and Choice.RETRY in result.cause.key:
        return "model's retry"
    if change.way is Way.RETRIED:
        return "retried write"
    if change.kind is Kind.EFFECT_CHANGED:
        if any(edit.is_in_stream for edit in result.fired):
            return "garbled arguments"
        return "bad tool data" * (bool(edited) and not any(step.decoded.is_model for step in edited))
    return "cut answer" * (change.way is Way.CUT)
