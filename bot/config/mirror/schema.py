"""The mirror file's schema: two repositories, and how to turn one into the other."""

import os
import re
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PrivateAttr,
    ValidationInfo,
    model_validator,
)

from bot.config.loader.document import Document, Steps, parse, read_bytes
from bot.config.loader.fields import Duration, LocalPath, Many, Regex, Version
from bot.config.loader.ref_names import is_ref_name
from bot.config.loader.validation import Section, validate
from bot.config.mirror.fields import (
    ON_OR_OFF,
    Author,
    Branch,
    BranchPrefix,
    Command,
    CommitId,
    CommitMark,
    Glob,
    InnerPath,
    LfsUrl,
    Pin,
    RefNames,
    RefPattern,
    SelectiveRegex,
    Text,
    TrailerName,
    Url,
)
from bot.config.mirror.globs import Globs
from bot.config.mirror.ref_names import counterpart
from bot.config.mirror.transforms import (
    Markers,
    MessageRewrite,
    Transform,
)
from bot.model.problems import Problem

EXPORT_BRANCHES = "pullwright/export/"


class MirrorSecret(Section):
    env: Text | None = None
    """The environment variable that holds the secret."""
    file: LocalPath | None = None
    """The file that holds it."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.env is None) == (self.file is None):
            raise ValueError("give either `env` or `file`")
        return self

    def read(self) -> str:
        """Read the secret, each time, so that it can be rotated. Raises ValueError if it is missing."""
        try:
            value = self.file.read_text("utf-8-sig") if self.file else os.environ.get(self.env or "", "")
        except OSError as error:
            raise ValueError(f"cannot read {self.file}: {error.strerror}") from None
        if not value.strip():
            raise ValueError(f"{self.file or f'the environment variable {self.env}'} is empty or not set")
        return value.strip()


class MirrorSide(Section):
    url: Url
    """A git URL or a path."""
    branch: Branch = "main"
    pin: Pin | None = None
    """For the source of truth, a tag or a whole commit id to take in place of the branch's tip."""
    token: MirrorSecret | None = None
    """The token for an HTTP(S) URL."""
    username: Text = "x-access-token"
    """The user name that goes with the token."""
    ssh_key: LocalPath | None = None
    """The private key for an SSH URL."""
    known_hosts: LocalPath | None = None
    """The host keys to accept. An unknown host is always refused."""
    lfs_url: LfsUrl | None = None
    """The Git LFS server, if it is not where `url` implies."""


class InternalSide(MirrorSide):
    path: InnerPath = ""
    """The folder that is mirrored; the whole repository by default."""


class Authors(Section):
    map: dict[str, Author] = Field(default_factory=dict)
    """For an internal address, the public `Name <address>`."""
    keep: Many[Text] = ()
    """Internal addresses whose authors are exported unchanged, in spite of `default`."""
    default: Author | None = None
    """The author to show for all other internal authors. By default they are exported unchanged."""


class Messages(Section):
    only: Markers | None = None
    """Send only the text between these markers."""
    mixed: Literal["marked", "whole"] = "marked"
    """How much of the message to export when a commit also changes private files."""
    merged_commits: bool = True
    """Whether a merge also tells the messages and authors of the internal commits that it brings."""
    fallback: Text = "Internal change"
    """The message of a commit that has no public text."""
    keep_trailers: Many[str] = ("Co-authored-by", "Signed-off-by", "Fixes", "Closes", "Resolves", "Note")
    """The trailers to export. All others are treated as internal."""
    scrub: Many[Regex] = ()
    """Text to remove."""
    rewrite: tuple[MessageRewrite, ...] = ()
    """Replacements to make before all else."""
    replace: dict[CommitId, Text] = Field(default_factory=dict)
    """For an internal commit id, the message to send in place of its own."""


class InternalReview(Section):
    branch_prefix: BranchPrefix = "pullwright/"
    """What the names of review branches start with."""
    hook: Command = ()
    """The command that opens or updates the internal review. It runs without a shell."""
    hook_timeout: Duration = Field(timedelta(minutes=2), gt=timedelta(0))
    hook_folder: LocalPath = Field(Path(), validate_default=True)
    """Where the hook runs; the mirror file's folder by default."""


class Squash(Section):
    title: Text | None = None
    """What the message starts with; by default the number of changes, or a lone change's own words."""
    changes: Literal["subjects", "messages", "hide"] = "subjects"
    """What the message tells of each change. `hide` leaves out the authors too."""


class PullRequestWords(Section):
    title: Text | None = None
    body: str = ""


class MirrorConfig(Section):
    version: Version
    public: MirrorSide
    internal: InternalSide
    branches: RefNames = Field(default_factory=dict)
    """More branches to mirror: for each public name or pattern, the internal one."""
    tags: RefNames = Field(default_factory=dict)
    """The tags to mirror, in the same form."""
    source_of_truth: Literal["internal", "public"] = "internal"
    export_to: Literal["branch", "pull_request"] = "branch"
    import_to: Literal["branch", "review", "pull_request"] = "branch"
    pull_request: PullRequestWords = Field(default_factory=dict, validate_default=True)
    squash: Annotated[Squash | None, ON_OR_OFF] = None
    """Carry all that waits as one commit."""
    skip_commits: Many[CommitMark] = ()
    """Marks in a message. Such a commit's changes wait for the next, and its words and author stay behind."""
    review: InternalReview = Field(default_factory=dict, validate_default=True)
    glob_syntax: Literal["gitignore", "copybara"] = "gitignore"
    include: Many[Glob] = Field((), min_length=1)
    """If given, all other files are internal-only. Relative to `internal.path`."""
    internal_only: Many[Glob] = ()
    """Never exported, and never written by an import. Relative to `internal.path`."""
    public_only: Many[Glob] = ()
    """Never imported, and never changed by an export, except through a pull request's merge."""
    export_pending: RefPattern | None = None
    """The internal refs to export as pull requests."""
    transforms: tuple[Transform, ...] = ()
    """In export order; an import runs them backwards."""
    binary_matches: Literal["ignore", "refuse"] | None = None
    """What to do if a binary file has the text of a `replace` or `rewrite`, which cannot change it.

    By default an export refuses, and following a public source of truth does not.
    """
    export_submodules: bool = True
    forbid: Many[SelectiveRegex] = ()
    """Regular expressions that nothing exported may match."""
    allow_hidden_unicode: Many[Glob] = ()
    """Public paths at which a pull request may add bidirectional control characters."""
    allow_markers: Many[Glob] = ()
    """Files in which BEGIN-INTERNAL and END-INTERNAL are ordinary text. Relative to `internal.path`."""
    public_submodules: Many[Text] = ()
    """Prefixes of submodule URLs that anyone may know."""
    authors: Authors = Field(default_factory=dict, validate_default=True)
    messages: Messages = Field(default_factory=dict, validate_default=True)
    committer: Author = "Pullwright <pullwright@invalid>"
    """The committer of the mirror's commits, on both sides."""
    trailer: TrailerName = "GitOrigin-RevId"
    """The trailer that names a commit's origin."""
    hook_secret: MirrorSecret | None = None
    """The secret that authenticates the internal system's push hook and test reports."""
    poll_every: Duration = Field(timedelta(minutes=1), ge=timedelta(seconds=1))
    """How often the server looks for changes that no push hook announced."""

    _matched: dict[str, str] = PrivateAttr(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _share_glob_syntax(cls, data: Any, info: ValidationInfo) -> Any:
        if isinstance(data, dict) and info.context is not None:
            info.context["glob_syntax"] = data.get("glob_syntax")
        return data

    @property
    def branch_pairs(self) -> dict[str, str]:
        """Map each mirrored branch's public name to its internal name.

        Those that only a pattern names are included after `with_branches`.
        """
        named = {public: internal for public, internal in self.branches.items() if "*" not in public}
        return {self.public.branch: self.internal.branch, **named, **self._matched}

    @property
    def branch_patterns(self) -> dict[str, str]:
        return {public: internal for public, internal in self.branches.items() if "*" in public}

    def internal_branch(self, name: str) -> str | None:
        """Return the internal branch that a public one mirrors, by its name or a pattern."""
        if name in (pairs := self.branch_pairs):
            return pairs[name]
        internal = counterpart(name, self.branch_patterns.items())
        if not internal or internal in pairs.values() or not (is_ref_name(name) and is_ref_name(internal)):
            return None
        # However wide a pattern is, it never takes in the mirror's own branches or pending changes.
        is_own = internal.startswith(self.review.branch_prefix) or name.startswith(EXPORT_BRANCHES)
        is_pending = counterpart(f"refs/heads/{internal}", [(self.export_pending or "", "*")])
        return None if is_own or is_pending or re.fullmatch(r"test_\d+", name) else internal

    def with_branches(self, names: Iterable[str]) -> Self:
        """Return a copy in which these public branches count as mirrored, if a pattern matches them."""
        copy = self.model_copy()
        for name in names:
            if name not in copy.branch_pairs and (internal := copy.internal_branch(name)):
                copy._matched = {**copy._matched, name: internal}
        return copy

    @property
    def public_branches(self) -> tuple[str, ...]:
        return tuple(self.branch_pairs)


def _one_way_faults(config: MirrorConfig) -> Iterator[tuple[Steps, str]]:
    """Check the settings that suit only one source of truth."""
    for name, side in (("public", config.public), ("internal", config.internal)):
        if side.pin and name != config.source_of_truth:
            yield (name, "pin"), "only the source of truth can be pinned; the mirror pushes to this side"
        elif side.pin and (config.branches or config.export_pending):
            yield (name, "pin"), "this mirrors one tag or commit; remove `branches` and `export_pending`"
    if config.source_of_truth == "public":
        for index in (index for index, item in enumerate(config.transforms) if item.write):
            yield ("transforms", index), "with `source_of_truth: public`, there is no export to `write` to"


def _cross_check(config: MirrorConfig) -> Iterator[tuple[Steps, str]]:
    if config.public.branch in config.branches:
        yield ("branches", config.public.branch), "this is `public.branch`, which is mirrored already"
    if config.public.url == config.internal.url:
        yield ("internal", "url"), "the public and the internal repository are the same"
    if config.review.hook and config.import_to != "review":
        yield ("review", "hook"), "the hook runs only with `import_to: review`"
    yield from _one_way_faults(config)
    if config.source_of_truth == "public":
        if config.export_to != "branch":
            yield ("export_to",), "with `source_of_truth: public`, nothing is exported; see `import_to`"
        if config.export_pending:
            yield ("export_pending",), "with `source_of_truth: public`, nothing is exported"
    elif config.import_to == "pull_request":
        yield ("import_to",), "only `mirror follow` opens an internal pull request; use `review`, with a hook"
    if "pull_request" in config.model_fields_set - {config.export_to, config.import_to}:
        yield ("pull_request",), "this counts only with `export_to` or `import_to: pull_request`"
    for key, globs in (("internal_only", config.internal_only), ("public_only", config.public_only)):
        for index, glob in enumerate(globs if config.glob_syntax == "gitignore" else ()):
            is_all = any(rooted.rest == "**" for rooted in Globs([glob], config.internal.path).rooted)
            if is_all and not any(other.startswith("!") for other in globs[index:]):
                advice = f"for a folder of that name inside it, write `./{glob.lstrip('/')}`"
                yield (key, index), f"`{glob}` names the whole mirrored folder; {advice}"
    prefix, star, suffix = (config.export_pending or "").partition("*")
    for name in (*config.branch_pairs.values(), config.review.branch_prefix + "x") if star else ():
        if f"refs/heads/{name}".startswith(prefix) and name.endswith(suffix):
            yield ("export_pending",), "this takes in a mirrored or review branch; use a folder of its own"


def parse_mirror(text: bytes, path: Path) -> MirrorConfig:
    root, problems = (document := parse(text, str(path))).root, list(document.problems)
    # Elsewhere a key with no value is as good as left out. Here that would publish every file.
    problems += root.blanks_under({"copy"})
    if (include := root.child("include")) and include.value is None:
        problems.append(
            Problem(include.key or include.place, "`include` has no value; list the public files")
        )
    for side in filter(None, map(root.child, ("public", "internal"))):
        if (pin := side.child("pin")) and pin.value is None:
            problems.append(Problem(pin.key or pin.place, "`pin` has no value; give a tag or a commit's id"))
    return validate(MirrorConfig, Document(root, tuple(problems)), _cross_check, path.absolute().parent)


def load_mirror(path: Path) -> MirrorConfig:
    return parse_mirror(read_bytes(path), path)
