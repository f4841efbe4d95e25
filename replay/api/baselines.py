"""From a cassette and settings to a baseline that is ready to replay."""

from dataclasses import replace

from replay.api.arguments import Faults, Paths, opened, paths, texts
from replay.errors import ReplayError
from replay.faults.mutation.mutator import Mutator
from replay.playback.baseline import Baseline
from replay.settings.schema import Settings
from replay.store.files import AnyPath
from replay.store.rules import load_faults
from replay.store.selectors import refuse_slips
from replay.store.settings import load_settings
from replay.traffic.cassette import Cassette
from replay.traffic.edit import Edit
from replay.traffic.noise import NO_NOISE


def prepare(
    source: Cassette | AnyPath, faults: Faults, seed: int, settings: Settings | None, rules: Paths = ()
) -> tuple[Baseline, tuple[Edit, ...]]:
    """The recording, ready to replay, and its own edits followed by those of the faults."""
    cassette = opened(source)
    _refuse_empty(cassette, "the cassette" if isinstance(source, Cassette) else source)
    if cassette.is_run:
        # A run stands as a recording of whatever the agent met in it.
        exchanges = tuple(replace(exchange, served=None) for exchange in cassette.exchanges)
        cassette = replace(cassette, exchanges=exchanges, edits=())
    baseline = Baseline(replace(cassette, noise=NO_NOISE), settings or load_settings())
    refuse_slips(baseline.settings, baseline.trace)
    specs = load_faults(texts(faults), paths(rules))
    edits = Mutator(baseline.trace).edits(specs, seed, cassette.edits) if specs else cassette.edits
    if specs and edits == cassette.edits:
        raise ReplayError("none of the rules applies to the cassette. `replay show` lists what it holds.")
    return baseline, edits


def campaign_baseline(name: str, cassette: Cassette, settings: Settings) -> Baseline:
    """A campaign makes its own mutants, so it starts from a recording. `name` is the cassette's path."""
    _refuse_empty(cassette, name)
    baseline, edits = prepare(cassette, (), 0, settings)
    if edits:
        raise ReplayError(f"{name} is a mutant already. Name the recording that it came from.")
    return baseline


def _refuse_empty(cassette: Cassette, name: AnyPath) -> None:
    if not cassette.exchanges:
        raise ReplayError(f"{name} holds no exchange, so there is nothing to replay. Record it again.")
