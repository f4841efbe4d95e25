"""A small refund conversation, played in-process or continued by hand as a live model would."""

from dataclasses import replace

from replay.judge.table import judge
from replay.traffic.cassette import Outcome
from replay.traffic.exchange import Label, Served
from tests.support import builders
from tests.support.builders import answered, call, called, model, question, recording, tool, user

ANSWER = "I refunded $49 for order A-1001. It arrives within 5 days."
TASK = user("Refund order A-1001")
LOOK, PAY = (
    call("get_order", "c1", order_id="A-1001"),
    call("issue_refund", "c2", order_id="A-1001", amount=49),
)
ORDER = {"id": "A-1001", "total": 49}
LOOKED = (TASK, called(LOOK), answered(LOOK, ORDER))
ASK = model(question(TASK), "", LOOK)
READ = tool("GET /orders/A-1001", result=ORDER)
DECIDE = model(question(*LOOKED), "", PAY)
REFUND = tool("POST /refunds", PAY.arguments)
TELL = model(question(*LOOKED, called(PAY), answered(PAY, {"ok": True})), ANSWER)
RUN = recording(ASK, READ, DECIDE, REFUND, TELL, stdout=ANSWER)
IN_PROCESS = recording(ASK, DECIDE, TELL, stdout=ANSWER)


class Play(builders.Play):
    """Ends in `judge`. Where a request's answer is not recorded, `live` supplies it."""

    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.continued = {}

    def live(self, exchange):
        self.send(exchange.request)
        self.continued[len(self.session.cassette(None).exchanges)] = exchange.response
        self.stopped = None
        return self

    def end(self, stdout=None, stderr="", exit_code=0, **more):
        printed = self.baseline.cassette.outcome.stdout if stdout is None else stdout.encode()
        outcome = Outcome(exit_code, printed, stderr.encode(), **{"stopped": self.stopped, **more})
        run = self.session.cassette(outcome)
        exchanges = tuple(
            replace(each, response=self.continued[number], served=Served(Label.CONTINUED, committed=True))
            if number in self.continued
            else each
            for number, each in enumerate(run.exchanges, 1)
        )
        return judge(self.baseline, replace(run, exchanges=exchanges))


def passed(result):
    return {check.name: check.passed for check in result.checks}


def policy(name="shop", rules=(), **defaults):
    listed = [
        {"name": f"{action}-{tool_name}", "tool_name": tool_name, "action": action, "priority": priority}
        for tool_name, action, priority in rules
    ]
    head = {
        "apiVersion": "agent-governance/v1",
        "kind": "Policy",
        "metadata": {"name": name, "version": "1.0"},
    }
    return {**head, "spec": {"defaults": defaults, "rules": listed}}
