"""The `services` and `checkout` sections of a job."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from bot.config.loader.fields import Many
from bot.config.loader.job_fields import Name, Text, Variable
from bot.config.loader.sizes import Size
from bot.config.loader.validation import Section

MAX_SERVICES = 8


def _service_name(name: str) -> str:
    if not re.fullmatch(r"[a-z]([a-z0-9-]{0,38}[a-z0-9])?", name):
        raise ValueError(f"`{name[:60]}` cannot name a container; use up to 40 of a-z, 0-9 and -")
    return name


ServiceName = Annotated[str, AfterValidator(_service_name)]


class ServiceRule(Section):
    image: Name
    """A container image that the operator has named."""
    command: Many[Text] = ()
    """Replaces the image's entry point. It is a list of words, and no shell reads it."""
    args: Many[Text] = ()
    """Replaces the image's arguments."""
    env: dict[Variable, Text] = Field(default_factory=dict)
    """Environment variables."""
    ports: Many[Annotated[int, Field(ge=1, le=65535)]] = ()
    """The script starts once these ports on `localhost` accept connections."""
    cpu: float | None = Field(None, ge=0.001, le=1024)
    """How many CPU cores it needs."""
    memory: Size | None = None
    """How much memory it needs."""
    accelerator: bool = False
    """Give the job's chips to this service, and not to the script."""


class CheckoutRule(Section):
    history: bool = True
    """With `false`, only the tested commit, its parents and the base are sent, which is much faster."""
    tags: bool = False
    """Add the tags that lie in the tested commit's history, for `git describe`."""
    submodules: bool = False
    """Check out submodules, recursively. The operator must allow their hosts."""

    @model_validator(mode="after")
    def _has_history_for_tags(self) -> Self:
        if self.tags and not self.history:
            raise ValueError("`tags` point into the history; remove `history: false`")
        return self
