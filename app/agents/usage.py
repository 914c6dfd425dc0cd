"""The tokens that calls to models use, and what they cost."""

import math
from collections.abc import Iterable

from pydantic import BaseModel, Field, computed_field, field_validator

COST_DECIMALS = 10  # finer than any token's price, and coarser than the error in a sum of floats


class Usage(BaseModel, frozen=True):
    """Of one call to a model, or the sum of several. Costs are in US dollars."""

    calls: int = Field(0, description="Calls to models.")
    input_tokens: int = Field(0, description="Those read from a cache or written to one are included.")
    output_tokens: int = Field(0, description="Thinking is included.")
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    known_cost: float = Field(0, description="The cost of the calls that have a price.")
    unpriced_calls: int = Field(0, description="Calls to a model whose price is not known.")
    estimated_calls: int = Field(
        0, description="Calls that the host did not count, judged by the length of their text."
    )

    @field_validator("known_cost")
    @classmethod
    def _rounded(cls, cost: float) -> float:
        return round(cost, COST_DECIMALS)

    @computed_field(description="Null if the price of any call is not known.")  # type: ignore[prop-decorator]
    @property
    def cost(self) -> float | None:
        return None if self.unpriced_calls else self.known_cost

    @property
    def cost_in_words(self) -> str:
        if self.cost is not None:
            return dollars(self.cost)
        return f"at least {dollars(self.known_cost)}" if self.known_cost else "not known"

    @property
    def in_words(self) -> str:
        tokens = f"{self.input_tokens:,} tokens in, {self.output_tokens:,} out"
        return f"{'about ' if self.estimated_calls else ''}{tokens}, cost {self.cost_in_words}"

    @staticmethod
    def total(parts: Iterable["Usage | None"]) -> "Usage":
        counted = [vars(part) for part in parts if part]
        return Usage(**{name: sum(part[name] for part in counted) for name in Usage.model_fields})

    def __add__(self, other: "Usage | None") -> "Usage":
        return Usage.total([self, other])


def dollars(cost: float) -> str:
    """In cents, or to two digits where that would show too little."""
    decimals = 2 if cost >= 0.1 or not cost else 1 - math.floor(math.log10(cost))
    return f"${cost:,.2f}" if round(cost, decimals) == round(cost, 2) else f"${cost:.{decimals}f}"


class Meter:
    """Stands before and after each call to a model. This one has no caps, knows no price and records nothing."""

    latest: Usage | None = None  # of the call since the last check, however that ended

    async def check(self) -> None:
        """Raises `CallError` if a cost cap forbids another call."""

    def add(self, tokens: Usage) -> Usage:
        """Gives a call's tokens their cost. It does not wait, so a call that is being cancelled can do it too."""
        return tokens + Usage(unpriced_calls=1)
