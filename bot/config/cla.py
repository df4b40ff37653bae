"""The CLA's settings: the operator's agreements, and the rule file's `cla` section."""

from bot.config.fields import CheckName, LocalPath, Many
from bot.config.validation import Section


class AgreementSettings(Section):
    version: str
    """The version that people must have signed. Changing it asks everyone to sign again."""
    text: LocalPath
    """The file that holds the agreement's text."""
    repos: Many[str] = ("*",)
    """The repositories whose rules may name this agreement."""


class ClaRules(Section):
    agreement: str | None = None
    """An agreement that the operator has defined. Without one there is no CLA gate."""
    exempt: Many[str] = ()
    """Exact logins, or exact e-mail addresses, that need not sign."""
    check: CheckName = "cla/pullwright"
    """The check's name."""
