"""A fault that only makes sense for one company's API."""

from random import Random

from pydantic import Field

from replay.extend import Edit, Fault, NotApplicable, Site, register


@register("shop.currency")
class OtherCurrency(Fault):
    """Price an order in another currency."""

    incident = "An order comes from a foreign storefront, and the agent refunds its number in dollars."

    currency: str = Field("JPY", description="The currency's code.")

    def apply(self, site: Site, rng: Random) -> Edit:
        order = site.result
        if not isinstance(order, dict) or "currency" not in order:
            raise NotApplicable("its result names no currency")
        return site.edit_result(f"order is in {self.currency}", {**order, "currency": self.currency})
