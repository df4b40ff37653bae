"""One thing that `doctor` has to say."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "warning", "unknown", "problem"]


@dataclass(frozen=True)
class Finding:
    check: str
    """The name of the check. Scripts rely on these names."""
    subject: str
    status: Status
    message: str
    remedy: str = ""
    bad_input: bool = False
    """A setting or one of the operator's files is missing or cannot be read."""
