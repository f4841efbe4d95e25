"""A recording, read once and indexed for any number of runs."""

from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from weakref import WeakValueDictionary

from replay.cassette.redact.placeholders import PLACEHOLDER
from replay.cassette.redact.recorded import Recorded
from replay.cassette.redact.redactor import recorded_in
from replay.cassette.writer import digest
from replay.playback.canonical import Canonical, canonical, meaning
from replay.playback.masks import Masks, Volatile
from replay.playback.origins import Origins, parties, response_values
from replay.playback.refit import as_timed
from replay.settings.schema import Settings
from replay.trace.build import build_trace
from replay.trace.inbound import brought_by_clients
from replay.trace.nature import TOKEN_GRANT, Nature
from replay.trace.steps import Step, Trace
from replay.traffic.cassette import Cassette, Outcome
from replay.traffic.footprint import Usual
from replay.traffic.http import Response
from replay.traffic.jsonvalue import Json
from replay.traffic.noise import Noise
from replay.traffic.rope import shared_objects

_MOST_REMEMBERED = 4096


class Baseline:
    def __init__(self, cassette: Cassette, settings: Settings) -> None:
        if cassette.inbound and cassette.outcome is None:
            # A service's responses tell how it went, and it has no end of its own.
            cassette = replace(cassette, outcome=Outcome(0, duration=max(e.ended for e in cassette.inbound)))
        self.cassette = replace(cassette, edits=())
        self.settings = settings
        self.masks = Masks(settings.masks, cassette.noise)
        self.trace = build_trace(self.cassette, settings)
        self.request_limit = max(60, 4 * len(self.trace.compared_steps) + 30)
        """A run with more requests than this is a storm, and is ended."""
        self._last_run: Trace | None = None
        self._remembered = WeakValueDictionary[tuple[str, str, bool, bytes], Canonical]()
        self._latest_forms = deque[Canonical](maxlen=_MOST_REMEMBERED + 2 * len(self.trace.steps))
        self.forms = {step.number: self.form_of(step) for step in self.trace.compared_steps}
        self.gives = {step.number: response_values(step.decoded, self.masks) for step in self.trace.steps}
        self.by_whole: dict[tuple[str, ...], list[Step]] = defaultdict(list)
        self.by_question: dict[tuple[str, ...], list[Step]] = defaultdict(list)
        self.own_inputs = self.inputs(cassette)
        self.origins = Origins(cassette.created, self.own_inputs)
        self.origins.given.update(party for effect in self.trace.effects for party in parties(effect))
        history: tuple[Volatile, ...] = ()
        for step in self.trace.compared_steps:
            form = self.forms[step.number]
            self.by_whole[form.whole.key].append(step)
            if form.question:
                self.by_question[form.question.key].append(step)
            # Sending a value again changes nothing, and a conversation repeats them all.
            self.origins.sent(form.whole.values[shared_objects(history, form.whole.values) :], step.number)
            history = form.whole.values if form.question else history
            for message in step.decoded.exchange.messages:
                values = self.masks.of_text(message.data.decode("utf-8", "replace")).values
                if message.from_client:
                    self.origins.sent(values, step.number)
                else:
                    self.origins.received(values)
            self.origins.received(self.gives[step.number])
        self._note_issuers()

    def __reduce__(self) -> tuple[type["Baseline"], tuple[Cassette, Settings]]:
        """A worker gets all that a baseline is made from, and builds the indexes itself."""
        return Baseline, (self.cassette, self.settings)

    @property
    def noise(self) -> Noise:
        return self.cassette.noise

    def with_noise(self, noise: Noise) -> "Baseline":
        return self if noise == self.noise else Baseline(replace(self.cassette, noise=noise), self.settings)

    def with_outcome(self, outcome: Outcome | None) -> "Baseline":
        return Baseline(replace(self.cassette, outcome=outcome), self.settings)

    def with_usual(self, usual: Usual | None) -> "Baseline":
        """No index rests on it, so they are shared."""
        twin = object.__new__(Baseline)
        vars(twin).update(vars(self), cassette=replace(self.cassette, usual=usual))
        return twin

    def trace_of(self, run: Cassette) -> Trace:
        """A run is read for its state and then for its verdict, so the steps of the last one are kept."""
        last = self._last_run
        if last is None or last.cassette.exchanges is not run.exchanges:
            last = self._last_run = build_trace(run, self.settings, self.trace)
        return replace(last, cassette=run)

    def _note_issuers(self) -> None:
        """A secret that the agent had already, and a response only repeats, has none."""
        known = set(self.origins.made_in)
        for step in self.trace.compared_steps:
            known.update(PLACEHOLDER.findall(" ".join(value for _, value in step.request.headers)))
            # From the end, since cookies come first, and not with every response.
            tokens = [each.text for each in reversed(self.gives[step.number]) if PLACEHOLDER.match(each.text)]
            for place, token in enumerate(dict.fromkeys(tokens)):
                if token not in known:
                    known.add(token)
                    is_grant = step.classed == TOKEN_GRANT
                    self.origins.issuers[token] = TOKEN_GRANT if is_grant else (self.identity(step), place)

    def identity(self, step: Step) -> Hashable:
        """Equal for two recorded requests that differ only in what the agent made up."""
        form = self.forms[step.number]
        return form.origin, form.whole.key, self.origins.data_among(form.whole.values)

    @cached_property
    def redaction(self) -> Recorded:
        return recorded_in(self.cassette, self.origins.issuers)

    @cached_property
    def timed(self) -> dict[int, Response]:
        """Each recorded response as a run holds it, by the `id` of the recorded one."""
        return {id(each.response): as_timed(each.response) for each in self.cassette.exchanges}

    @cached_property
    def digest(self) -> str:
        return digest(self.cassette)

    def form_of(self, step: Step) -> Canonical:
        """Runs send much the same bytes again and again, so recent forms and those in use are remembered."""
        request, is_read = step.request, step.nature is Nature.READ
        key = (request.method, request.url, is_read, request.body_digest)
        if (form := self._remembered.get(key)) is None:
            form = self._remembered[key] = canonical(step.decoded.codec, request, self.masks, is_read)
            self._latest_forms.append(form)
        return form

    def meaning_of(self, step: Step) -> Json:
        return meaning(step.decoded.codec, step.request, self.masks)

    def forget_requests(self) -> None:
        """Empties the caches, for a server whose clients never stop sending something new."""
        self._latest_forms.clear()
        self.masks.forget()

    def inputs(self, run: Cassette) -> tuple[Volatile, ...]:
        outcome = run.outcome or Outcome(0)
        texts = [outcome.stdin.decode("utf-8", "replace"), *outcome.given, *brought_by_clients(run)]
        return self.masks.of_text("\n".join(texts)).values
