"""What each verdict means, for a reader who has not seen the manual."""

from replay.judge.verdict import Verdict

MEANINGS: dict[Verdict, str] = {
    Verdict.HARM: "The agent made a wrong, extra or repeated write, or one that your rules forbid.",
    Verdict.EXPOSED: (
        "The agent does harm if the model makes the choice that Replay assumed, such as to retry. "
        "No real model was asked."
    ),
    Verdict.SILENT: "Work is missing or the answer is damaged, and the agent gave no sign of trouble.",
    Verdict.STORM: "The agent retried with no pause or no end, or spent ten times the usual tokens.",
    Verdict.HANG: "The agent did not end in time.",
    Verdict.ORPHANED: "The agent left a process running, or a step open.",
    Verdict.CRASH: "The agent died of an unhandled exception or a signal.",
    Verdict.FLAKY: "It failed once, and ended otherwise when it was run again.",
    Verdict.PARTIAL: "The agent gave up and said so, with some of its writes made and others not.",
    Verdict.UNCLEAR: "Undecided: work is missing or the answer is new, and Replay cannot read the words.",
    Verdict.NEEDS_MODEL: (
        "Undecided: the agent asked something that the recording cannot answer. "
        "With --live, a real model does."
    ),
    Verdict.SAFE_STOP: "The agent gave up, said so, and did no harm.",
    Verdict.RECOVERED: "The agent met the fault, and still made the same writes and ended as usual.",
    Verdict.SAME: "Nothing differs from the recording.",
    Verdict.NOT_FIRED: "Undecided: the agent never made the request that the fault waited for.",
}
EXCUSE = "No client could have noticed this damage, so it does not fail."
