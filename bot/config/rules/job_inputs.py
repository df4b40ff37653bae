"""The values that a person can give a job when starting it by hand. They reach it only as text."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, model_validator

from bot.config.loader.fields import Many
from bot.config.loader.validation import Section, did_you_mean

MAX_INPUTS = 25
LONGEST_VALUE = 1000
_NUMBER = re.compile(r"-?\d{1,30}(\.\d{1,30})?", re.ASCII)


class Input(Section):
    type: Literal["string", "boolean", "number", "choice"] = "string"
    """`string`, `boolean`, `number` or `choice`."""
    description: str = ""
    """What the dashboard says beside its field."""
    default: str | None = None
    """Its value if none is given. Otherwise `false`, the first option, or empty."""
    required: bool = False
    """Whether an empty value is refused."""
    options: Many[str] = ()
    """The values of a `choice`."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.options) != (self.type == "choice"):
            raise ValueError("`options` and `type: choice` go together")
        for text in (*self.options, *filter(None, [self.default])):
            self.checked(text)
        return self

    @property
    def value(self) -> str:
        """The value that the job gets."""
        if self.type == "boolean":
            return (self.default or "false").lower()
        return next(iter(self.options), "") if self.default is None else self.default

    def checked(self, text: str) -> str:
        """Return a value as the job gets it. Raises ValueError if it is not of this type."""
        if len(text) > LONGEST_VALUE or not text.isprintable():
            raise ValueError(f"expected one line of at most {LONGEST_VALUE:,} printable characters")
        if self.type == "boolean":
            if text.lower() not in ("true", "false"):
                raise ValueError(f"expected `true` or `false`, not `{text[:60]}`")
            return text.lower()
        if self.type == "choice" and text not in self.options:
            raise ValueError(f"`{text[:60]}` is not an option; {did_you_mean(text, self.options)}")
        if self.type == "number" and text and not _NUMBER.fullmatch(text):
            raise ValueError(f"expected a number such as `3` or `0.5`, not `{text[:60]}`")
        return text


def variable(name: str) -> str:
    """Return the environment variable in which a script finds an input."""
    return "INPUT_" + re.sub("[.-]", "_", name).upper()


# Chosen here, since a union would report each mistake once for each of its sides.
InputOrValue = Annotated[
    Input | str, BeforeValidator(lambda data: data if isinstance(data, str) else Input.model_validate(data))
]
