"""The fault catalogue, read from the registry."""

from collections.abc import Iterator

from pydantic import BaseModel
from rich.text import Text

from replay.faults.base import Fault
from replay.model.jsonvalue import Json, dump
from replay.mutation.spec import ScheduleParameters
from replay.report.terminal import label, plain, wrapped


def fault_json(fault: type[Fault]) -> dict[str, Json]:
    return {
        "name": fault.name,
        "summary": fault.summary(),
        "parameters": {**parameters_json(fault), **parameters_json(ScheduleParameters)},
        "incident": fault.incident,
        "likelihood": fault.likelihood,
        "noticeable": fault.noticeable,
        "harmless": fault.harmless,
        "upstream_did_the_work": not fault.replaces,
        "preset": fault.is_preset,
    }


def parameters_json(model: type[BaseModel]) -> dict[str, Json]:
    return {
        name: {"description": field.description, "default": field.default}
        for name, field in model.model_fields.items()
    }


def catalogue_lines(faults: list[type[Fault]]) -> Iterator[Text]:
    column = max(len(fault.name) for fault in faults) + 2
    for fault in faults:
        yield from wrapped(plain(fault.name.ljust(column), "bold"), fault.summary())
    yield Text()
    yield Text("Use one as --fault NAME[@TARGET][,key=value...]; `replay faults NAME` tells more.")


def fault_lines(fault: type[Fault]) -> Iterator[Text]:
    yield from wrapped(plain(f"{fault.name}  ", "bold"), fault.summary())
    yield from wrapped(label("incident"), f"{fault.incident} ({fault.likelihood})")
    for heading, model in (("Parameters", fault), ("When it fires", ScheduleParameters)):
        if model.model_fields:
            yield Text(heading, "bold")
        for name, field in model.model_fields.items():
            default = f" Default: {dump(field.default)}." if field.default else ""
            yield from wrapped(plain(f"  {name}".ljust(15)), f"{field.description or ''}{default}")
