"""The `land.queue` section of a rule file, and the outside checks that `land` names."""

from datetime import timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from bot.config.loader.fields import CheckName, Duration, Many, Trimmed
from bot.config.loader.validation import Section


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


class OutsideCheck(Section):
    name: CheckName
    """The check run's name, or the commit status's context. With `*`, at least one must match, and all
    that match must pass."""
    app: Annotated[Trimmed, AfterValidator(lambda slug: slug.removeprefix("@"))] | None = None
    """Only this App's report counts: its slug, such as `github-actions`."""


OutsideChecks = Many[
    Annotated[OutsideCheck, BeforeValidator(_named, json_schema_input_type=str | OutsideCheck)]
]


class QueueRules(Section):
    batch: int = Field(6, ge=1, le=50)
    """The most pull requests that are tested together."""
    parallel: int = Field(2, ge=1, le=20)
    """The most batches that are tested at once, each on top of the one before, while chips are spare."""
    checks: OutsideChecks = ()
    """Outside checks that must pass on each batch, each a name or a `name` and an `app`."""
    timeout: Duration = Field(timedelta(hours=1), ge=timedelta(minutes=1))
    """How long those checks may take. After that, the queue asks for them again and blames nobody."""
