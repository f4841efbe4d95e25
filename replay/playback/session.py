"""One run against a recording: answers each request, fires the edits, and keeps the record."""

from collections.abc import Sequence
from dataclasses import replace

from replay.cassette.redact.redactor import Redactor
from replay.playback.baseline import Baseline
from replay.playback.canonical import meaning
from replay.playback.differences import differences
from replay.playback.in_force import EditsInForce, answering
from replay.playback.log import ExchangeLog
from replay.playback.matcher import Match, Matcher
from replay.playback.origins import Bindings, Origins, response_values
from replay.playback.questions import AnswerChoice, Keys, Question, Source, Use
from replay.playback.reads import Reads
from replay.playback.refit import with_current_dates, with_run_ids
from replay.playback.reply import Reply
from replay.playback.restoring import restored
from replay.playback.rewrites import Rewrites
from replay.playback.standin.choosing import StandIn, played_on
from replay.playback.standin.place import Place
from replay.playback.streams import ReplyStreams
from replay.playback.websocket import Dialogue
from replay.trace.build import classed_step
from replay.trace.nature import Nature
from replay.trace.steps import Step
from replay.traffic.cassette import Cassette, Outcome, Stopped
from replay.traffic.codecs.answer import compose
from replay.traffic.codecs.base import ModelCodec, ToolCodec
from replay.traffic.codecs.decoded import Decoded, decode
from replay.traffic.continuation import Continuation
from replay.traffic.edit import Edit
from replay.traffic.exchange import Exchange, Label, Served
from replay.traffic.failure import Failure
from replay.traffic.http import Request, Response

_NO_RESPONSE = Response(0)
_SWITCHING_PROTOCOLS = 101
_TELEMETRY_ACKNOWLEDGED = Response(200)
_AS_RECORDED = AnswerChoice()


class Session:
    """A shared server builds on the public members alone.

    It changes `in_force` as faults come and go, may replace `log` and `redactor`, and extends `answer`.
    """

    def __init__(
        self,
        baseline: Baseline,
        edits: Sequence[Edit],
        created: float,
        redactor: Redactor,
        choice: AnswerChoice = _AS_RECORDED,
        sources: Sequence[Source] = (),
    ) -> None:
        """`sources` are asked in turn for each answer of the model that the recording lacks."""
        self.baseline, self.created, self.redactor = baseline, created, redactor
        self.in_force = EditsInForce(edits)
        self.log = ExchangeLog()
        recorded = baseline.cassette.outcome
        inputs = [edit.stdin for edit in edits if edit.stdin is not None]
        self.stdin = inputs[0] if inputs else recorded.stdin if recorded else b""
        self.request_limit = baseline.request_limit
        self._choice, self._sources = choice, sources
        self._inputs = baseline.own_inputs
        self._matcher = Matcher(baseline, created, self._inputs)
        self._matcher.explains = not choice.learning
        self._has_other_input = any(edit.is_of_input for edit in edits)
        self._may_go_on = not edits or self._has_other_input
        """Leaving the recording before any fault has fired means that the baseline does not replay."""
        self._rewrites = Rewrites(baseline.masks)
        self._keys = Keys(baseline.masks, self._matcher.bindings)
        self._credited: set[int] = set()
        self._requests = 0
        self._reads: Reads | None = Reads(baseline)
        self.is_due_to_restart = False
        self._streams = ReplyStreams(baseline.trace)

    @property
    def redactor(self) -> Redactor:
        return self._redactor

    @redactor.setter
    def redactor(self, redactor: Redactor) -> None:
        redactor.follow(self.baseline.redaction)
        redactor.remember()
        self._redactor = redactor

    @property
    def edits(self) -> tuple[Edit, ...]:
        return self.in_force.edits

    @property
    def depends_on_clock(self) -> bool:
        """Whether the requests so far might have been matched otherwise on another day."""
        return self._matcher.bindings.run.depends_on_clock

    def respond(self, request: Request, now: float, branch: str = "") -> Reply:
        """`now` is in seconds from the start of the run."""
        baseline = self.baseline
        exchange = Exchange(
            self.redactor.request(self._streams.as_stored(request)), _NO_RESPONSE, now, branch
        )
        number = self.log.count + 1
        asked = classed_step(number, decode(exchange), baseline.settings.effects, baseline.trace)
        response, served = self.answer(asked, now)
        response = with_current_dates(response, self.created + now)
        self.log.append(replace(exchange, response=response, served=served))
        self._requests += asked.nature is not Nature.TELEMETRY
        signal = self.edits[served.edit].signal if served.edit is not None else ""
        response = restored(baseline, self.redactor, request, asked, response, served, self.created + now)
        reply = Reply(response, number, Stopped.MISS if served.label is Label.MISS else self._flood, signal)
        if response.status == _SWITCHING_PROTOCOLS and served.source:
            script = replace(baseline.trace.step(served.source).decoded.exchange, response=response)
            dialogue = Dialogue(script, exchange, number, self._matcher, self.redactor)
            self.log.follow(number, dialogue)
            return replace(reply, dialogue=dialogue)
        if reply.stop is Stopped.MISS and asked.nature is Nature.MODEL:
            return self._past_the_recording(request, asked, reply, now)
        return self._streams.routed(request, reply)

    def _past_the_recording(self, request: Request, asked: Step, reply: Reply, now: float) -> Reply:
        asks_sources = self._sources and self._choice.stand_in is not Use.ALIGNED
        if asks_sources and (question := self.question(request, reply)):
            for source in self._sources:
                if continuation := source(question):
                    return Reply(self.continued(question, continuation), reply.number)
            reply = replace(reply, question=question)
        if self._may_stand_in and (response := self._from_stand_in(asked, now)):
            return Reply(with_current_dates(response, self.created + now), reply.number, self._flood)
        return reply

    @property
    def _flood(self) -> Stopped | None:
        return Stopped.FLOOD if self._requests > self.request_limit else None

    @property
    def _may_stand_in(self) -> bool:
        use, met = self._choice.stand_in, self.in_force.met
        if use is Use.ALIGNED:
            return self._may_go_on
        is_due = use is Use.ALWAYS or (use is Use.AFTER_FAULT and bool(met))
        return is_due and not any(edit.tests_the_model for edit in met)

    def _from_stand_in(self, asked: Step, now: float) -> Response | None:
        """Puts its answer in the place of the miss."""

        def rewrite(codec: ModelCodec, request: Request) -> Request:
            return self._rewrites.applied(codec, request, request)[0]

        missed, match = self.log[asked.number], Match(Label.ALIGNED, self.baseline.form_of(asked))
        before = missed.served or Served(Label.MISS)
        place = Place(self.baseline, self.log, asked, rewrite)
        is_aligned = self._choice.stand_in is Use.ALIGNED
        if place.due and before.edit is None and self._start_rewrites(match, place.due, now):
            place = Place(self.baseline, self.log, asked, rewrite)  # Now with the rewrites.
            before = replace(before, edit=self.in_force.latest)
        chosen = played_on(place) if is_aligned else StandIn(place, self.edits, self._matcher.same).answer()
        if chosen is None:
            self.log[asked.number] = replace(missed, served=before)
            return None
        response, served = chosen.response, Served(Label.ALIGNED, committed=True)
        if step := chosen.step:
            index = self._firing_edit(match, step, now)
            response, served = self._recorded(asked, match, step, index, chosen.response)
        edit = before.edit if served.edit is None else served.edit
        served = replace(served, differences=before.differences, edit=edit, assumed=chosen.assumed)
        self.log[asked.number] = replace(missed, response=response, served=served)
        return response

    def question(self, request: Request, reply: Reply) -> Question | None:
        """What a model would have to answer for the run to go on past this miss, if one could."""
        if reply.stop is not Stopped.MISS or not self._may_go_on or self._flood:
            return None
        asked = decode(self.log[reply.number])
        if not isinstance(codec := asked.codec, ModelCodec):
            return None
        stored, sent = (
            self._rewrites.applied(codec, asked.request, each)[0] for each in (asked.request, request)
        )
        key, ids = self._keys.next_for(codec, stored, asked.request)
        is_rerouted = codec.prompt(stored).model != asked.model
        return Question(reply.number, key, codec, sent, self.redactor, ids, is_rerouted, self._choice.sample)

    def continued(self, question: Question, continuation: Continuation) -> Response:
        """Puts a model's answer in the place of the miss."""
        answer, missed = question.answered_by(continuation), self.log[question.number]
        served = replace(missed.served or Served(Label.MISS), label=Label.CONTINUED, committed=True)
        self.log[question.number] = replace(missed, response=answer.response, served=served)
        gives = response_values(answer, self.baseline.masks)
        self._matcher.bindings.run.received(gives)
        self._keys.told(gives)
        return answer.response

    def cassette(self, outcome: Outcome | None) -> Cassette:
        """The run so far."""
        return Cassette(
            *self.redactor.run(self.log.exchanges(self.baseline.timed), outcome),
            self.edits,
            self.baseline.digest,
            self.created,
            self.baseline.cassette.salt,
            noise=self.baseline.noise,
            start=self.baseline.cassette.start,
        )

    def restart(self) -> None:
        """The agent is started again. What it has written stands."""
        self.is_due_to_restart = False
        self._matcher.restart()
        if self._reads:
            self._reads.restart()

    def forget_values(self, now: float) -> None:
        """The ids, times and writes of the agent so far bind no later request."""
        self._reads = None
        self._matcher.bindings = Bindings(self.baseline.origins, Origins(self.created + now, self._inputs))
        self._keys.forget(self._matcher.bindings)

    def answer(self, asked: Step, now: float) -> tuple[Response, Served]:
        """The step of `respond` that chooses the response, before that is dated and logged."""
        if asked.nature is Nature.TELEMETRY:
            known = next(iter(self.baseline.trace.kinds.get(asked.kind, {}).values()), None)
            recorded = (
                known.decoded.response if known and known.decoded.succeeded else _TELEMETRY_ACKNOWLEDGED
            )
            return recorded, Served(Label.STUB)
        if asked.nature is Nature.MODEL and (answered := self.in_force.standing_answer(asked, asked.request)):
            return answered
        match = self._matcher.match(asked)
        if isinstance(codec := asked.decoded.codec, ModelCodec):
            return self._from_model(asked, codec, match, now)
        if match.label is Label.MISS and self._choice.learning and asked.nature is Nature.READ:
            match = self._matcher.read_on(match, asked)
        return self._from_tool(asked, match, now)

    def _from_tool(self, asked: Step, match: Match, now: float) -> tuple[Response, Served]:
        reads = self._reads
        if reads:
            is_misled = self._matcher.tools_were_changed or self._matcher.model_was_changed
            match = reads.followed(match) if is_misled or self._has_other_input else reads.preferred(match)
        if step := None if match.label is Label.MISS else match.step:
            response, served = self._recorded(asked, match, step, self._firing_edit(match, step, now))
        else:
            response, served = self._unrecorded(asked, match)
        if reads:
            reads.note(asked, step, served)
        return response, served

    def _from_model(
        self, asked: Step, codec: ModelCodec, match: Match, now: float
    ) -> tuple[Response, Served]:
        if match.label is Label.MISS and self._choice.learning and self._may_go_on:
            match = self._matcher.played_on(match, asked)
        step = None if match.label is Label.MISS else match.step
        if step:
            self._start_rewrites(match, step, now)
        rewritten, causes = self._rewrites.applied(codec, asked.request, asked.request)
        if causes and (answered := self.in_force.standing_answer(asked, rewritten)):
            return answered
        if step:
            index, afresh_from = self._firing_edit(match, step, now), self._choice.afresh_from
            if index is not None or not (causes or (afresh_from and step.number >= afresh_from)):
                return self._recorded(asked, match, step, index)
            self._matcher.advance(step)
            self._matcher.model_was_changed = True
            before, after = self.baseline.meaning_of(step), meaning(codec, rewritten, self.baseline.masks)
            found = differences(before, after, self._matcher.same)
            match = replace(match, label=Label.ALIGNED, differences=found)
        response, served = self._unrecorded(asked, match)
        # An exchange names one edit only, so those that have not been named yet go first.
        if (cause := min(causes, key=self._credited.__contains__, default=None)) is not None:
            self._credited.add(cause)
        return response, replace(served, edit=cause)

    def _start_rewrites(self, match: Match, step: Step, now: float) -> bool:
        """These take no turns with the other edits, since they change the request and not the response."""
        codec, has_started = step.decoded.codec, False
        for index in self._aimed_at(match, step):
            edit = self.edits[index]
            is_due = edit.asks and self.in_force.due([index], (step.number, index), now) is not None
            if is_due and isinstance(codec, ModelCodec):
                self._rewrites.add(index, edit, codec, step.request)
                self._note_firing(index, step)
                has_started = True
        return has_started

    def _unrecorded(self, asked: Step, match: Match) -> tuple[Response, Served]:
        if isinstance(codec := asked.decoded.codec, ToolCodec):
            if asked.nature is Nature.EFFECT:
                return codec.acknowledgement(asked.request), Served(Label.STUB, committed=True)
            if stand_in := codec.stand_in(asked.request):
                return stand_in, Served(Label.STUB)
        served = Served(Label.MISS, match.step.number if match.step else None, match.differences)
        failure = Failure(400, message="Replay has no recorded response for this request.")
        return asked.decoded.codec.error(asked.request, failure), served

    def _recorded(
        self, asked: Step, match: Match, step: Step, index: int | None, changed: Response | None = None
    ) -> tuple[Response, Served]:
        """`changed` is what the stand-in has made of the recorded response."""
        served = Served(match.label, step.number, match.differences, index, step.committed, match.beyond)
        decoded, gives = step.decoded, self.baseline.gives[step.number]
        if index is not None:
            edit = self.edits[index]
            decoded, served = answering(step, edit.response), replace(served, committed=edit.committed)
            gives = response_values(decoded, self.baseline.masks)
            self._note_firing(index, step)
        elif changed and changed is not decoded.response:
            decoded, self._matcher.model_was_changed = answering(step, changed), True
            gives = response_values(decoded, self.baseline.masks)
        # An injected failure leaves the cursor, so that a retry gets the recorded response.
        if index is None or decoded.succeeded:
            self._matcher.advance(step)
        bindings = self._matcher.bindings
        renamed = bindings.renaming(gives)
        bindings.run.received(value for value in gives if value.text not in renamed)
        self._keys.told(gives)
        if renamed:
            decoded = answering(step, with_run_ids(decoded, renamed))
        return self._fitted(asked, match, decoded, step), served

    def _aimed_at(self, match: Match, step: Step) -> list[int]:
        # A fault is aimed at the recorded model, so a fallback to another one escapes it.
        is_same_model = match.form.model == self.baseline.forms[step.number].model
        return self.in_force.aimed_at(step.number) if is_same_model else []

    def _firing_edit(self, match: Match, step: Step, now: float) -> int | None:
        if not (indexes := [index for index in self._aimed_at(match, step) if not self.edits[index].asks]):
            return None
        if not self._same_form(match, step):
            indexes = [index for index in indexes if not self.edits[index].response.accepted]
        return self.in_force.due(indexes, step.number, now)

    def _note_firing(self, index: int, step: Step) -> None:
        self._may_go_on = True
        if step.nature is Nature.MODEL:
            self._matcher.model_was_changed = True
        else:
            self._matcher.tools_were_changed = True
        self.in_force.fired(index)
        self.is_due_to_restart |= self.edits[index].restarts

    def _same_form(self, match: Match, step: Step) -> bool:
        recorded = self.baseline.forms[step.number]
        return (match.form.protocol, match.form.streamed) == (recorded.protocol, recorded.streamed)

    def _fitted(self, asked: Step, match: Match, answer: Decoded, step: Step) -> Response:
        codec = asked.decoded.codec
        if isinstance(codec, ToolCodec):
            return codec.reply(asked.request, answer.response)
        if isinstance(codec, ModelCodec) and answer.answer and not self._same_form(match, step):
            return compose(codec, asked.request, answer.turn)
        return answer.response
