"""Prices for models that the public list lacks, or has otherwise."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from replay.settings.section import Section


class Price(Section):
    input: float = Field(ge=0, description="US dollars for a million input tokens.")
    output: float = Field(ge=0, description="US dollars for a million output tokens.")


Prices = Annotated[dict[str, Price], BeforeValidator(lambda value: {} if value is None else value)]
