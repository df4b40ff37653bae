"""The mirror file's schema: two repositories, and how to turn one into the other."""

import os
import re
import shlex
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from bot.config.loader.document import Steps
from bot.config.loader.fields import Duration, LocalPath, Many, Regex, Version
from bot.config.loader.patterns import regex, search
from bot.config.loader.validation import Section, load
from bot.config.mirror.globs import Globs, check_mirror_glob

PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_BAD_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[-/.]|/\.|[/.]$|\.lock(/|$)|^$")


def _url(url: str, info: ValidationInfo) -> str:
    if scheme := re.match(r"([\w+.-]+)(://|::)", url):
        if scheme[0] not in ("https://", "http://", "ssh://", "file://"):
            raise ValueError("use an https://, http://, ssh:// or file:// URL, or a path")
        return url
    if re.match(r"[^/-][^/]*:", url):
        return url
    try:
        return str((((info.context or {}).get("folder") or Path()) / Path(url).expanduser()).resolve())
    except RuntimeError:
        raise ValueError(f"`{url}` names an unknown user's home folder, or a loop of links") from None


def is_ref_name(name: str) -> bool:
    return not _BAD_REF.search(name)


def _branch(name: str) -> str:
    if not is_ref_name(name):
        raise ValueError(f"`{name}` is not a name that git allows for a branch")
    return name.removeprefix("refs/heads/")


def _ref_pattern(pattern: str) -> str:
    if (
        pattern.count("*") != 1
        or not pattern.startswith("refs/")
        or _BAD_REF.search(pattern.replace("*", "x"))
    ):
        raise ValueError("give full ref names with one *, such as refs/heads/public/*")
    return pattern


def _inner_path(path: str) -> str:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts or ".git" in map(str.lower, parts) or "\\" in path or not path.isprintable():
        raise ValueError(f"`{path}` is not a path inside the repository; separate folders with /")
    return "/".join(parts)


def _person(text: str) -> str:
    if not re.fullmatch(r"[^<>\n]+ <[^<>\s]+>", text):
        raise ValueError(f"`{text}` is not an author; write it as Name <address>")
    return text


def _trailer(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name) or name.lower().startswith("pullwright-"):
        raise ValueError(
            "a trailer's name has letters, digits and hyphens, and does not start with Pullwright-"
        )
    return name


def _commit(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{12,40}", text):
        raise ValueError(f"`{text}` is not a commit id; give at least 12 of its digits")
    return text.lower()


def _selective(pattern: str) -> str:
    if search(pattern, "") and search(pattern, "\0"):
        raise ValueError(f"`{pattern}` matches everything, so nothing could be exported")
    return pattern


Text = Annotated[str, Field(min_length=1)]
Glob = Annotated[str, AfterValidator(check_mirror_glob)]
Branch = Annotated[str, AfterValidator(_branch)]
InnerPath = Annotated[str, AfterValidator(_inner_path)]
Author = Annotated[str, AfterValidator(_person)]
Command = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)
]


class _Section(Section):
    # The mirror file has no JSON Schema, and parsing these docstrings would take a tenth of an export's time.
    model_config = ConfigDict(use_attribute_docstrings=False)


class MirrorSecret(_Section):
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


class MirrorSide(_Section):
    url: Annotated[Text, AfterValidator(_url)]
    """A git URL or a path."""
    branch: Branch = "main"
    token: MirrorSecret | None = None
    """The token for an HTTP(S) URL."""
    username: Text = "x-access-token"
    """The user name that goes with the token."""
    ssh_key: LocalPath | None = None
    """The private key for an SSH URL."""
    known_hosts: LocalPath | None = None
    """The host keys to accept. An unknown host is always refused."""


class InternalSide(MirrorSide):
    path: InnerPath = ""
    """The folder that is mirrored; the whole repository by default."""


class Markers(_Section):
    begin: Text
    end: Text

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if self.begin == self.end or "\n" in self.begin + self.end:
            raise ValueError("`begin` and `end` must differ, and each fit on one line")
        return self


class Strip(Markers):
    paths: Many[Glob] = ()
    """The files to strip, by their paths at this step; all by default."""


class Replace(_Section):
    internal: Text
    public: str
    groups: dict[str, Regex] = Field(default_factory=dict)
    """For each `${name}` in both texts, the regular expression that it stands for."""
    paths: Many[Glob] = ()
    """The files to change, by their paths at this step; all by default."""

    @model_validator(mode="after")
    def _reversible(self) -> Self:
        for pattern in self.groups.values():
            regex(f"({pattern})")
        for text in (self.internal, self.public) if self.groups else ():
            if sorted(PLACEHOLDER.findall(text)) != sorted(self.groups):
                raise ValueError("`internal` and `public` must each use every group once, as ${name}")
            if not PLACEHOLDER.sub("", text) and text == self.internal:
                raise ValueError("`internal` needs some text beside its groups")
        return self


class Move(_Section):
    internal: InnerPath
    """A file or folder; `.` is the top."""
    public: InnerPath


class Transform(_Section):
    strip: Strip | None = None
    replace: Replace | None = None
    move: Move | None = None

    @model_validator(mode="after")
    def _one_step(self) -> Self:
        if sum(step is not None for step in (self.strip, self.replace, self.move)) != 1:
            raise ValueError("each item is exactly one of `strip`, `replace` and `move`")
        return self


class Authors(_Section):
    map: dict[str, Author] = Field(default_factory=dict)
    """For an internal address, the public `Name <address>`."""
    default: Author | None = None
    """The author to show for all other internal authors. By default they are exported unchanged."""


class Messages(_Section):
    only: Markers | None = None
    """Send only the text between these markers."""
    mixed: Literal["marked", "whole"] = "marked"
    """How much of the message to export when a commit also changes private files."""
    fallback: Text = "Internal change"
    """The message of a commit that has no public text."""
    keep_trailers: Many[str] = ("Co-authored-by", "Signed-off-by", "Fixes", "Closes", "Resolves", "Note")
    """The trailers to export. All others are treated as internal."""
    scrub: Many[Regex] = ()
    """Text to remove."""
    replace: dict[Annotated[str, AfterValidator(_commit)], Text] = Field(default_factory=dict)
    """For an internal commit id, the message to send in place of its own."""


class InternalReview(_Section):
    branch_prefix: Annotated[str, AfterValidator(lambda prefix: _branch(prefix + "x")[:-1])] = "pullwright/"
    """What the names of review branches start with."""
    hook: Command = ()
    """The command that opens or updates the internal review. It runs without a shell."""
    hook_timeout: Duration = Field(timedelta(minutes=2), gt=timedelta(0))
    hook_folder: LocalPath = Field(Path(), validate_default=True)
    """Where the hook runs; the mirror file's folder by default."""


class MirrorConfig(_Section):
    version: Version
    public: MirrorSide
    internal: InternalSide
    branches: dict[Branch, Branch] = Field(default_factory=dict)
    """More branches to mirror: for each public name, the internal one."""
    source_of_truth: Literal["internal", "public"] = "internal"
    import_to: Literal["branch", "review"] = "branch"
    review: InternalReview = Field(default_factory=dict, validate_default=True)
    internal_only: Many[Glob] = ()
    """Never exported, and never written by an import. Relative to `internal.path`."""
    public_only: Many[Glob] = ()
    """Never imported, and never changed by an export, except through a pull request's merge."""
    export_pending: Annotated[str, AfterValidator(_ref_pattern)] | None = None
    """The internal refs to export as pull requests."""
    transforms: tuple[Transform, ...] = ()
    """In export order; an import runs them backwards."""
    forbid: Many[Annotated[Regex, AfterValidator(_selective)]] = ()
    """Regular expressions that nothing exported may match."""
    allow_hidden_unicode: Many[Glob] = ()
    """Public paths at which a pull request may add bidirectional control characters."""
    allow_markers: Many[Glob] = ()
    """Files in which BEGIN-INTERNAL and END-INTERNAL are ordinary text. Relative to `internal.path`."""
    public_submodules: Many[Text] = ()
    """Prefixes of submodule URLs that are public, although they look private."""
    authors: Authors = Field(default_factory=Authors)
    messages: Messages = Field(default_factory=Messages)
    committer: Author = "Pullwright <pullwright@invalid>"
    """The committer of the mirror's commits, on both sides."""
    trailer: Annotated[str, AfterValidator(_trailer)] = "GitOrigin-RevId"
    """The trailer that names a commit's origin."""
    hook_secret: MirrorSecret | None = None
    """The secret that authenticates the internal system's push hook and test reports."""
    poll_every: Duration = Field(timedelta(minutes=1), ge=timedelta(seconds=1))
    """How often the server looks for changes that no push hook announced."""

    @property
    def branch_pairs(self) -> dict[str, str]:
        """Map each mirrored branch's public name to its internal name."""
        return {self.public.branch: self.internal.branch, **self.branches}

    @property
    def public_branches(self) -> tuple[str, ...]:
        return tuple(self.branch_pairs)


def _cross_check(config: MirrorConfig) -> Iterator[tuple[Steps, str]]:
    if config.public.branch in config.branches:
        yield ("branches", config.public.branch), "this is `public.branch`, which is mirrored already"
    if config.public.url == config.internal.url:
        yield ("internal", "url"), "the public and the internal repository are the same"
    if config.review.hook and config.import_to != "review":
        yield ("review", "hook"), "the hook runs only with `import_to: review`"
    if config.source_of_truth == "public":
        if config.import_to == "review":
            yield ("import_to",), "with `source_of_truth: public`, pull requests are not imported for review"
        if config.export_pending:
            yield ("export_pending",), "with `source_of_truth: public`, nothing is exported"
    for key, globs in (("internal_only", config.internal_only), ("public_only", config.public_only)):
        for index, glob in enumerate(globs):
            is_all = any(rooted.rest == "**" for rooted in Globs([glob], config.internal.path).rooted)
            if is_all and not any(other.startswith("!") for other in globs[index:]):
                advice = f"for a folder of that name inside it, write `./{glob.lstrip('/')}`"
                yield (key, index), f"`{glob}` names the whole mirrored folder; {advice}"
    prefix, star, suffix = (config.export_pending or "").partition("*")
    for name in (*config.branch_pairs.values(), config.review.branch_prefix + "x") if star else ():
        if f"refs/heads/{name}".startswith(prefix) and name.endswith(suffix):
            yield ("export_pending",), "this takes in a mirrored or review branch; use a folder of its own"


def load_mirror(path: Path) -> MirrorConfig:
    return load(MirrorConfig, path, _cross_check)
