"""The server file: what the operator has defined, and which repositories may use it."""

import re
from collections.abc import Collection, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from bot.config.loader.document import Steps
from bot.config.loader.fields import Duration, LocalPath, Many, RepoName, RepoPattern, Version
from bot.config.loader.job_fields import Name
from bot.config.loader.patterns import name_matches
from bot.config.loader.validation import Section, did_you_mean, load
from bot.config.server.agreements import AgreementSettings
from bot.config.server.modes import Modes, entry_for, with_default
from bot.config.server.modes import problems as mode_problems
from bot.config.server.notifications import Destination
from bot.config.server.pools import Pool
from bot.config.server.resources import (
    Cache,
    CustomAccelerator,
    Endpoint,
    Image,
    JobIdentity,
    JobSecret,
    Network,
    Resource,
    SubmoduleHost,
)
from bot.model.accelerators import CUSTOM
from bot.model.cla import Agreement
from bot.model.modes import Feature, Mode
from bot.model.scheduling import Period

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


class Budget(Resource):
    repos: Many[RepoPattern] = Field(min_length=1)
    """The repositories whose runs it limits, such as `acme/*`."""
    each: Literal["repository", "author"]
    """Who gets this much: each of the repositories, or each author across all of them."""
    chip_hours: float = Field(ge=0, le=1e9)
    """How much each may spend."""
    per: Period
    """When it renews: at midnight UTC, on Monday, or on the first of the month."""
    pools: Many[str] = ()
    """The pools whose chips it counts. Without it, all."""
    exempt: tuple[Annotated[int, Field(ge=1)], ...] = ()
    """With `each: author`: the numeric ids of accounts that it does not limit."""
    when_spent: Literal["wait", "refuse"] = "wait"
    """Whether a run that it cannot pay for waits for the renewal, or fails at once."""

    @model_validator(mode="after")
    def _exempts_only_authors(self) -> Self:
        if self.exempt and self.each != "author":
            raise ValueError("`exempt` is for a budget with `each: author`")
        return self


class ServerConfig(Section):
    version: Version
    admins: Admins = ()
    """Who may see and control everything in the dashboard: numeric account ids, and teams."""
    accounts: Accounts = ()
    """The numeric ids of accounts whose installations are served, beside the App's owner. `"*"` is anyone."""
    modes: Modes = Field(default_factory=dict)
    """`off`, `shadow` or `live` for each `owner/name`, where * is any text. The first match counts."""
    agreements: dict[str, AgreementSettings] = Field(default_factory=dict)
    pools: dict[Name, Pool] = Field(default_factory=dict)
    """Where jobs run. A job goes to the first pool that can take it."""
    budgets: dict[Name, Budget] = Field(default_factory=dict)
    """Limits on chip-hours. A run must fit every one that covers it."""
    reuse_for: Duration = timedelta(hours=24)
    """How long a passed run may be reused for an identical one. 0 turns reuse off."""
    images: dict[Name, Image] = Field(default_factory=dict)
    networks: dict[Name, Network] = Field(default_factory=dict)
    caches: dict[Name, Cache] = Field(default_factory=dict)
    submodules: dict[Name, SubmoduleHost] = Field(default_factory=dict)
    """Where jobs' submodules may come from."""
    secrets: dict[Name, JobSecret] = Field(default_factory=dict)
    identities: dict[Name, JobIdentity] = Field(default_factory=dict)
    endpoints: dict[Name, Endpoint] = Field(default_factory=dict)
    """Outside CI systems that jobs may be sent to."""
    accelerators: dict[Name, CustomAccelerator] = Field(default_factory=dict)
    """Additions to the catalogue."""
    keep_runs: Duration = Field(timedelta(days=30), ge=timedelta(hours=1))
    """How long logs, artifacts and unused caches are kept."""
    keep_deliveries: Duration = Field(timedelta(days=30), ge=timedelta(days=4))
    """How long deliveries are kept. GitHub lists them for 3 days, and those we lack count as missed."""
    keep_clones: Duration = Field(timedelta(days=14), ge=timedelta(hours=1))
    """How long a replica keeps a clone that it has not used."""
    keep_history: Duration | None = Field(None, ge=timedelta(days=32))
    """How long ended runs and closed pull requests' pages are kept. Unset, for ever."""
    notifications: dict[Name, Destination] = Field(default_factory=dict)
    """Where to report failures that belong to no pull request."""
    mirrors: dict[RepoName, LocalPath] = Field(default_factory=dict)
    """For each `owner/name`, its mirror file."""
    repo_ids: dict[RepoName, Annotated[int, Field(gt=0, lt=2**63)]] = Field(default_factory=dict)
    """For an `owner/name` that another repository has taken over, the id of the intended repository."""
    sweep_every: Duration = Field(timedelta(minutes=10), ge=timedelta(seconds=1))
    """How often to look for changes that no webhook announced."""
    workers: int = Field(16, ge=1, le=64)
    """How many pull requests are worked on at once."""
    lease_for: Duration = Field(timedelta(seconds=30), ge=timedelta(seconds=2), le=timedelta(minutes=10))
    """How long a replica that has gone silent keeps its work."""
    drain_for: Duration = Field(timedelta(seconds=20), le=timedelta(hours=24))
    """How long work that is under way may take to finish after SIGTERM."""
    writes_a_minute: int = Field(70, ge=10)
    """The most writes to GitHub for one installation. github.com allows 80."""

    @property
    def served_accounts(self) -> list[int] | None:
        """The ids of the accounts to serve besides the App's owner, or None to serve everyone."""
        return None if "*" in self.accounts else [int(one) for one in self.accounts]

    def mode(self, repo: str, feature: Feature) -> Mode:
        """Return the configured mode. The effective mode can differ until `shadow go-live` confirms it."""
        return entry_for(self.modes, repo).of(feature)

    def with_default_mode(self, mode: Mode, features: Collection[Feature] | None = None) -> "ServerConfig":
        return self.model_copy(update={"modes": with_default(self.modes, mode, features)})

    def mirror_file(self, repo: str) -> Path | None:
        return next((path for name, path in self.mirrors.items() if name.lower() == repo.lower()), None)

    def named_repos(self) -> set[str]:
        """Return the repository names and patterns that this file configures, in lower case."""
        sections = (self.agreements, self.pools, self.secrets, self.identities, self.endpoints)
        names = [name for section in sections for one in section.values() for name in one.repos]
        names += [name for name, entry in self.modes.items() if entry.mode != "off"]
        names += [one.issue.partition("#")[0] for one in self.notifications.values() if one.issue]
        return {name.lower() for name in (*names, *self.mirrors)}

    def allows_agreement(self, agreement: str, repo: str) -> bool:
        settings = self.agreements.get(agreement)
        return settings is not None and name_matches([r.lower() for r in settings.repos], repo.lower())

    def read_agreements(self) -> dict[str, Agreement]:
        return {name: settings.read(name) for name, settings in self.agreements.items()}


def _check_pools(config: ServerConfig) -> Iterator[tuple[Steps, str]]:
    added = [CUSTOM + name.lower() for name in config.accelerators]
    for name, pool in config.pools.items():
        for steps, message in pool.problems():
            yield ("pools", name, *steps), message
        for index, taken in enumerate(pool.accelerators):
            if taken.startswith(CUSTOM) and taken not in added:
                message = f"`accelerators` does not define `{taken}`; {did_you_mean(taken, added)}"
                yield ("pools", name, "accelerators", index), message


def _check_budgets(config: ServerConfig) -> Iterator[tuple[Steps, str]]:
    for name, budget in config.budgets.items():
        for index, pool in enumerate(budget.pools):
            if pool not in config.pools:
                message = f"`pools` does not define `{pool}`; {did_you_mean(pool, config.pools)}"
                yield ("budgets", name, "pools", index), message


def _cross_check(config: ServerConfig) -> Iterator[tuple[Steps, str]]:
    yield from mode_problems(config.modes, config.mirrors)
    yield from _check_pools(config)
    yield from _check_budgets(config)
    for name, agreement in config.agreements.items():
        if not agreement.text.is_file():
            yield ("agreements", name, "text"), f"there is no file {agreement.text}"
    for repo, path in config.mirrors.items():
        if config.mirror_file(repo) != path:
            yield ("mirrors", repo), f"`{repo}` is named twice, as case does not count; keep one"
        elif not path.is_file():
            yield ("mirrors", repo), f"there is no file {path}"


def load_server(path: Path | None) -> ServerConfig:
    if not path:
        return ServerConfig(version=1)
    # A blank here would mean the default: a live repository, or a destination that gets everything.
    return load(ServerConfig, path, _cross_check, no_blanks=("modes", "notifications"))
