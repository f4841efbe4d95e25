"""The fault catalogue, read from the registry."""

from collections.abc import Iterator
from itertools import groupby

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from rich.text import Text

from replay.faults.base import Fault, fixed_choices
from replay.faults.mutation.spec import ScheduleParameters, parameters_of
from replay.report.terminal import label, plain, wrapped
from replay.traffic.jsonvalue import Json, dump


def fault_json(fault: type[Fault]) -> dict[str, Json]:
    return {
        "name": fault.name,
        "summary": fault.summary(),
        "parameters": {**parameters_json(fault), **parameters_json(ScheduleParameters)},
        "incident": fault.incident,
        "likelihood": fault.likelihood,
        "noticeable": fault.noticeable,
        "harmless": fault.harmless,
        "replaces": fault.replaces,
        "preset": fault.is_preset,
        "opt_in": fault.opt_in,
        "default_target": fault.default_target,
        "default_schedule": fault.default_schedule,
    }


def parameters_json(model: type[BaseModel]) -> dict[str, Json]:
    return {
        name: {
            "description": field.description,
            "default": field.default,
            "choices": fixed_choices(field.annotation),
        }
        for name, field in parameters_of(model).items()
    }


def catalogue_lines(faults: list[type[Fault]]) -> Iterator[Text]:
    column = max(len(fault.name) for fault in faults) + 2
    for _, family in groupby(faults, area_of):
        for fault in family:
            yield from wrapped(plain(fault.name.ljust(column), "bold"), fault.summary())
        yield Text()
    yield Text("Use one as --fault NAME[@TARGET][,key=value...]; `replay faults NAME` tells more.")


def fault_lines(fault: type[Fault]) -> Iterator[Text]:
    yield from wrapped(plain(f"{fault.name}  ", "bold"), fault.summary())
    yield from wrapped(label("incident"), fault.incident)
    yield from wrapped(label("traits"), traits_text(fault))
    for heading, model in (("Parameters", fault), ("When it fires", ScheduleParameters)):
        if parameters := parameters_of(model):
            yield Text(heading, "bold")
        for name, field in parameters.items():
            yield from wrapped(plain(f"  {name}".ljust(15)), parameter_text(field))


def area_of(fault: type[Fault]) -> str:
    return fault.name.partition(".")[0]


def traits_text(fault: type[Fault]) -> str:
    traits = {
        fault.likelihood.value: True,
        "harmless": fault.harmless,
        "unnoticeable": not fault.noticeable and not fault.harmless,
        "work not done": fault.replaces,
        "opt-in": fault.opt_in,
        "preset": fault.is_preset,
        f"aimed at `{fault.default_target}`": fault.default_target,
        f"fires with `{fault.default_schedule}`": fault.default_schedule,
    }
    return ", ".join(trait for trait, holds in traits.items() if holds)


def parameter_text(field: FieldInfo) -> str:
    words = fixed_choices(field.annotation)
    choices = f" One of {', '.join(f'`{word}`' for word in words)}." if len(words) > 1 else ""
    default = f" Default: `{dump(field.default)}`." if field.default is not None else ""
    return f"{field.description or ''}{choices}{default}"
