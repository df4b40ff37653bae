"""The `budgets` section of the server file."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bot.config.fields import Many, RepoPattern
from bot.config.provisions import Provision
from bot.model.scheduling import Period


class Budget(Provision):
    repos: Many[RepoPattern] = Field(min_length=1)
    """The repositories whose runs it limits, such as `acme/*`."""
    each: Literal["repository", "author"]
    """Who gets this much: each of the repositories, or each author across all of them."""
    chip_hours: float = Field(ge=0, le=1e9)
    """How much each may spend."""
    per: Period
    """When it renews: at midnight UTC, on Monday, or on the first of the month."""
    pools: Many[str] = ()
    """The pools whose chips it counts. Without it, all."""
    exempt: tuple[Annotated[int, Field(ge=1)], ...] = ()
    """With `each: author`: the numeric ids of accounts that it does not limit."""
    when_spent: Literal["wait", "refuse"] = "wait"
    """Whether a run that it cannot pay for waits for the renewal, or fails at once."""

    @model_validator(mode="after")
    def _exempts_only_authors(self) -> Self:
        if self.exempt and self.each != "author":
            raise ValueError("`exempt` is for a budget with `each: author`")
        return self
