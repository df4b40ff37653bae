"""The `pools` section of the server file."""

from typing import Literal

from bot.config.fields import Many
from bot.config.validation import Section


class Pool(Section):
    runner: Literal["local"]
    accelerators: Many[str]
    repos: Many[str] = ()
