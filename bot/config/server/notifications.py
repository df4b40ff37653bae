"""The server file's `notifications`: where to report failures that belong to no pull request."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from bot.config.loader.fields import Many, RepoPattern
from bot.config.loader.patterns import name_matches
from bot.config.loader.validation import Section
from bot.config.server.resources import SecretSource
from bot.model.notices import KINDS, Kind

ChatFormat = Literal["slack", "google-chat", "json"]


def _issue(text: str) -> str:
    if not re.fullmatch(r"[\w-]+/[\w.-]+#[1-9]\d{0,8}", text, re.ASCII):
        raise ValueError(f"`{text}` is not an issue; write it as owner/name#NUMBER")
    return text


class Destination(Section):
    webhook: SecretSource | None = None
    """Where a chat webhook's URL is kept, as `file` or `from_env`. The URL is a secret."""
    format: ChatFormat | None = None
    """The payload format of the webhook. `slack` by default."""
    issue: Annotated[str, AfterValidator(_issue)] | None = None
    """An issue to comment on, as owner/name#NUMBER."""
    private: bool = False
    """Whether all its readers may see internal detail, and the names of private repositories."""
    repos: Many[Annotated[RepoPattern, AfterValidator(lambda pattern: pattern.lower())]] = Field(
        ("*",), min_length=1
    )
    kinds: Many[Kind] = Field(KINDS, min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _url_is_not_written_out(cls, value: object) -> object:
        # Refuse it here, because the usual error message would quote the secret URL.
        if isinstance(value, dict) and isinstance(value.get("webhook"), str):
            raise ValueError(
                "a webhook's URL is a secret; write `webhook: {file: PATH}` or `{from_env: NAME}`"
            )
        return value

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if (self.webhook is None) == (self.issue is None):
            raise ValueError("give one of `webhook` and `issue`")
        if self.issue and self.format:
            raise ValueError("`format` is for a webhook, not an issue")
        return self

    def takes(self, kind: Kind, repo: str | None) -> bool:
        """Whether to send this notice here. One with no repository goes only where `repos` matches all."""
        fits = name_matches(self.repos, repo.lower()) if repo else bool({"*", "*/*"} & set(self.repos))
        return fits and kind in self.kinds
