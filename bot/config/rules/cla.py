"""The `cla` section of a rule file."""

from typing import Self

from pydantic import model_validator

from bot.config.loader.fields import CheckName, LabelName, Login, Many, Trimmed
from bot.config.loader.validation import Section


class OutsideVerdict(Section):
    name: CheckName
    """The check run's name, or the commit status's context, such as `cla/google`."""
    app: Login
    """The slug of the App whose report counts. Nobody else's does."""


class ClaRules(Section):
    agreement: Trimmed | None = None
    """An agreement that the operator has defined. Without this or `outside` there is no CLA gate."""
    outside: OutsideVerdict | None = None
    """Take the verdict from another CLA service instead."""
    exempt: Many[Trimmed] = ()
    """Exact logins, or exact e-mail addresses, that need not sign."""
    check: CheckName = "cla/pullwright"
    """The check's name."""
    signed_label: LabelName | None = None
    """The label to show while the check passes, such as `"cla: yes"`."""
    unsigned_label: LabelName | None = None
    """The label to show while the check fails, such as `"cla: no"`."""

    @property
    def is_on(self) -> bool:
        return self.agreement is not None or self.outside is not None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.outside and self.agreement is not None:
            raise ValueError("the verdict comes from `agreement` or from `outside`; keep one of them")
        if self.outside and self.outside.name == self.check:
            raise ValueError(f"`{self.check}` is Pullwright's own check; give `check` another name")
        return self
