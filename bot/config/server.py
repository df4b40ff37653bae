"""The server file: what the operator has defined, and which repositories may use it."""

import hashlib
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from pydantic import Field

from bot.config.document import Steps
from bot.config.fields import Duration, LocalPath, Many, Version
from bot.config.patterns import name_matches
from bot.config.pools import Pool
from bot.config.validation import Section, load
from bot.model.cla import Agreement


class AgreementSettings(Section):
    version: str
    """The version that people must have signed. Changing it asks everyone to sign again."""
    text: LocalPath
    """The file that holds the agreement's text."""
    repos: Many[str] = ("*",)
    """The repositories whose rules may name this agreement."""


class ServerConfig(Section):
    version: Version
    agreements: dict[str, AgreementSettings] = Field(default_factory=dict)
    pools: dict[str, Pool] = Field(default_factory=dict)
    mirrors: dict[str, LocalPath] = Field(default_factory=dict)
    """For each `owner/name`, its mirror file."""
    sweep_every: Duration = Field(timedelta(minutes=10), ge=timedelta(seconds=1))
    """How often to look for changes that no webhook announced."""
    workers: int = Field(8, ge=1, le=64)
    """How many pull requests are worked on at once."""

    def mirror_file(self, repo: str) -> Path | None:
        return next((path for name, path in self.mirrors.items() if name.lower() == repo.lower()), None)

    def allows_agreement(self, agreement: str, repo: str) -> bool:
        settings = self.agreements.get(agreement)
        return settings is not None and name_matches([r.lower() for r in settings.repos], repo.lower())

    def read_agreements(self) -> dict[str, Agreement]:
        agreements = {}
        for name, settings in self.agreements.items():
            text = settings.text.read_bytes()
            digest = hashlib.sha256(text).hexdigest()
            agreements[name] = Agreement(name, settings.version, text.decode("utf-8-sig", "replace"), digest)
        return agreements


def _cross_check(config: ServerConfig) -> Iterator[tuple[Steps, str]]:
    for name, agreement in config.agreements.items():
        if not agreement.text.is_file():
            yield ("agreements", name, "text"), f"there is no file {agreement.text}"
    for repo, path in config.mirrors.items():
        if repo.count("/") != 1:
            yield ("mirrors", repo), f"`{repo}` is not a repository; write it as owner/name"
        elif not path.is_file():
            yield ("mirrors", repo), f"there is no file {path}"


def load_server(path: Path | None) -> ServerConfig:
    return load(ServerConfig, path, _cross_check) if path else ServerConfig(version=1)
