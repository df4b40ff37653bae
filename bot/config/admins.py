"""The server file's `admins` and `accounts`."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

_ID = re.compile("[1-9][0-9]{0,17}")
_WHY_IDS = "A login can pass to a stranger; `gh api users/LOGIN --jq .id` gives its id"


def _admin(value: Any) -> int | str:
    text = str(value)
    if _ID.fullmatch(text):
        return int(text)
    if re.fullmatch(r"@?[\w-]+/[\w-][\w.-]*", text, re.ASCII):
        return text.removeprefix("@").lower()
    raise ValueError(f"`{text}` is neither an account's numeric id nor an organisation/team-slug. {_WHY_IDS}")


def _account(value: Any) -> int | str:
    if value == "*":
        return "*"
    if not _ID.fullmatch(str(value)):
        raise ValueError(f"`{value}` is not an account's numeric id. {_WHY_IDS}")
    return int(value)


_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)
Admins = Annotated[tuple[Annotated[int | str, BeforeValidator(_admin)], ...], _ONE_OR_MORE]
Accounts = Annotated[tuple[Annotated[int | Literal["*"], BeforeValidator(_account)], ...], _ONE_OR_MORE]
