"""The server file's `admins`."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator


def _admin(value: Any) -> int | str:
    text = str(value)
    if re.fullmatch("[1-9][0-9]{0,17}", text):
        return int(text)
    if re.fullmatch(r"@?[\w-]+/[\w-][\w.-]*", text, re.ASCII):
        return text.removeprefix("@").lower()
    raise ValueError(
        f"`{text}` is neither an account's numeric id nor an organisation/team-slug. "
        "A login can pass to a stranger; `gh api users/LOGIN --jq .id` gives its id"
    )


Admins = Annotated[
    tuple[Annotated[int | str, BeforeValidator(_admin)], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value),
]
