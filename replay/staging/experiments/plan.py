"""An experiment's file: its keys, and what is checked before any fault starts."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from replay.errors import ReplayError, did_you_mean
from replay.faults.mutation.spec import BadParameter, Spec, UnknownParameter, build_spec
from replay.faults.parameters import Seconds, read_seconds
from replay.settings.section import Section, Several, Texts, as_tuple
from replay.staging.control.messages import DEFAULT_BUDGET, Budget
from replay.staging.experiments.conditions import parse_condition
from replay.staging.outbound import Address
from replay.staging.scopes import Scope
from replay.store.documents import error_at, load_document
from replay.store.files import AnyPath, read_bytes
from replay.traffic.limits import MAX_SETTINGS_BYTES

PRIMARY_MODEL = "primary_model"
MAX_STAGES = 20
MAX_CONDITIONS = 30


def _is_condition(text: str) -> str:
    parse_condition(text)
    return text.strip()


def _as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _with_known_unit(value: Any) -> Any:
    seconds = read_seconds(value)
    if isinstance(seconds, bool) or (isinstance(seconds, str) and not re.fullmatch(r"[\d.]+", seconds)):
        raise ValueError(f"{str(value)[:40]!r} has no known unit. Write a time in ms, s, m, h or d, as in 3m")
    return seconds


def _is_id(text: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,99}", text):
        raise ValueError("an id has up to 100 letters, digits, spaces, dots, dashes and underscores")
    return text


def _is_webhook(url: str) -> str:
    if url and not (re.fullmatch(r"[!-~]+", url) and Address.of(url)):
        raise ValueError("a webhook's address starts with http:// or https://, and has no spaces")
    return url


_Condition = Annotated[str, AfterValidator(_is_condition)]
_Conditions = Annotated[tuple[_Condition, ...], Field(max_length=MAX_CONDITIONS), BeforeValidator(as_tuple)]
_Name = Annotated[str, Field(max_length=200), BeforeValidator(_as_text)]
_Time = Annotated[Seconds, Field(gt=0), BeforeValidator(_with_known_unit)]


class Stage(Section):
    """Every other key is a parameter of the fault."""

    model_config = ConfigDict(extra="allow")

    type: str
    target: _Name = ""
    duration: _Time = 60
    scope: _Name = ""
    budget: Budget = DEFAULT_BUDGET

    def spec(self, primary_model: str, start: float = 0, duration: float | None = None) -> Spec:
        """With no `times`, it fires at every request for as long as it lasts."""
        target = self.target.strip()
        target = f"model:{primary_model}" if target.lower() == PRIMARY_MODEL else target
        timing = {"start": start, "duration": duration or self.duration}
        return build_spec(self.type.strip(), target, {**(self.model_extra or {}), **timing})


class Experiment(Section):
    id: Annotated[_Name, AfterValidator(_is_id)]
    hypothesis: Annotated[str, Field(min_length=1, max_length=2000)]
    owner: _Name = ""
    steady_state: _Conditions = ()
    fault: Several[Stage]
    abort_if: _Conditions = ()
    verify: _Conditions = ()
    scopes: dict[str, Scope] = Field(default_factory=dict)
    primary_model: _Name = ""
    fallback_model: _Name = ""
    alerts: bool = False
    notify: Annotated[str, AfterValidator(_is_webhook)] = ""
    baseline: _Time = 60
    settle: _Time = 60
    runs: Annotated[int, Field(ge=1, le=1000)] = 10
    follow_ups: Texts = ()


class ExperimentFile(Section):
    version: Literal[1] = 1
    experiment: Experiment


@dataclass(frozen=True)
class Plan:
    path: str
    digest: str
    experiment: Experiment

    def error(self, keys: tuple[str | int, ...], problem: str) -> ReplayError:
        return error_at(self.path, ("experiment", *keys), problem)

    def stage_error(self, index: int, key: str, problem: str) -> ReplayError:
        position = (index,) if len(self.experiment.fault) > 1 else ()
        return self.error(("fault", *position, *filter(None, [key])), problem)

    def check_for_live_traffic(self) -> None:
        experiment = self.experiment
        for index, stage in enumerate(experiment.fault):
            if stage.scope not in experiment.scopes:
                problem = f"the scope {stage.scope!r} is not declared" if stage.scope else "it has no scope"
                advice = did_you_mean(stage.scope, experiment.scopes) or (
                    f" Add one such as `scopes: {{{stage.scope or 'canary'}: {{tenant: canary}}}}`, "
                    "or run offline with --cassette."
                )
                raise self.stage_error(index, "scope", f"{problem}, which live traffic needs.{advice}")
        if not experiment.owner.strip():
            raise self.error(("owner",), "an experiment on live traffic needs an owner. Add this key.")


def load_plan(path: AnyPath) -> Plan:
    experiment = load_document(path, ExperimentFile).experiment
    plan = Plan(str(path), hashlib.sha256(read_bytes(path, MAX_SETTINGS_BYTES)).hexdigest(), experiment)
    if not 1 <= len(experiment.fault) <= MAX_STAGES:
        raise plan.error(("fault",), f"give from 1 to {MAX_STAGES} stages.")
    if not experiment.steady_state and not experiment.verify:
        raise plan.error((), "nothing could fail. Add `steady_state` or `verify`.")
    for index, stage in enumerate(experiment.fault):
        _check_stage(plan, index, stage)
    return plan


def _check_stage(plan: Plan, index: int, stage: Stage) -> None:
    for key in stage.model_extra or {}:
        if key.lower() in ("start", "stage"):
            raise plan.stage_error(index, key, "stages follow each other. List them in order under `fault`.")
    try:
        stage.spec("any")
    except BadParameter as error:
        hint = isinstance(error, UnknownParameter) and did_you_mean(error.key, Stage.model_fields)
        raise plan.stage_error(index, error.key, f"unknown key.{hint}" if hint else str(error)) from error
    except ReplayError as error:
        raise plan.stage_error(index, "type", str(error)) from error


def load_suite(folder: AnyPath) -> list[Plan]:
    """Every experiment in the folder, in order of name."""
    if not Path(folder).is_dir():
        raise ReplayError(f"{folder} is not a folder. Name the one that holds the experiments' files.")
    files = (each for each in Path(folder).iterdir() if each.suffix.lower() in (".yaml", ".yml", ".json"))
    plans: dict[str, Plan] = {}
    for plan in map(load_plan, sorted(each for each in files if not each.name.startswith("."))):
        if (first := plans.setdefault(plan.experiment.id, plan)) is not plan:
            raise plan.error(("id",), f"{first.path} has this id too. Give each its own.")
    if not plans:
        raise ReplayError(f"{folder} holds no YAML or JSON file.")
    return list(plans.values())


def rotation[T](suite: list[T], size: int, day: int) -> list[T]:
    """The day's part of a suite. It depends on no history, which a CI job may not have."""
    return suite if size >= len(suite) else [suite[(day * size + at) % len(suite)] for at in range(size)]
