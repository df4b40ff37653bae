"""The `culprits` section of a rule file."""

from pydantic import Field

from bot.config.loader.validation import Section


class CulpritRules(Section):
    chip_hours: float = Field(50, ge=0, le=1_000_000)
    """The most that the searches from one red commit may spend. With 0, only CPUs are used."""
    revert: bool = False
    """Open the revert of a culprit's pull request, once more runs have proven it. It needs approval."""
