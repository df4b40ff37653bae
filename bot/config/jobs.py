"""The `jobs` section of a rule file."""

from datetime import timedelta

from bot.config.conditions import Condition
from bot.config.fields import Duration
from bot.config.validation import Section


class JobRule(Section):
    accelerator: str = "cpu"
    """A TPU slice such as `v6e-8`, or `cpu` or `gpu`."""
    run: str
    """The shell script to run in the checkout. Its exit status is the verdict."""
    when: Condition = Condition()
    """Which pull requests need the job. For the others its check is reported as skipped."""
    timeout: Duration = timedelta(minutes=45)
    """How long the job may run."""
    required: bool = True
    """Whether landing waits for the job to pass."""
