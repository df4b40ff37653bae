"""The mirror file's schema: two repositories, and how to turn one into the other."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationInfo,
    model_validator,
)

from bot.config.loader.document import Document, Steps, parse, read_bytes
from bot.config.loader.fields import Duration, LocalPath, Many, Regex, Version
from bot.config.loader.patterns import regex, search
from bot.config.loader.validation import Section, validate
from bot.config.mirror.copybara_globs import check_copybara_glob
from bot.config.mirror.globs import Globs, check_mirror_glob
from bot.config.mirror.ref_names import counterpart
from bot.model.problems import Problem

PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
REFERENCE = re.compile(r"\$\$|\$\{(\w+)\}")
EXPORT_BRANCHES = "pullwright/export/"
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


def _name_or_pattern(name: str) -> str:
    if name.count("*") > 1 or not is_ref_name(name.replace("*", "x")):
        raise ValueError(f"`{name}` is not a name that git allows; a pattern has one *, such as release/*")
    if re.search(r"^!|\{.*,.*\}", name):
        raise ValueError(f"`{name}` would be taken as a plain name; a pattern has one *, and no ! or braces")
    return re.sub(r"^refs/(heads|tags)/", "", name)


def _paired(names: dict[str, str]) -> dict[str, str]:
    for public, internal in names.items():
        if ("*" in public) != ("*" in internal):
            raise ValueError(f"`{public}` and `{internal}` must both have a *, or neither")
    return names


def _same_names(value: object) -> object:
    names = [value] if isinstance(value, str) else value
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return {name: name for name in names}
    return value


def _on_or_off(value: object) -> object:
    """Let `true` stand for a section's defaults, and `false` for no section."""
    word = str(value).lower()
    return {} if word in ("true", "yes", "on") else None if word in ("false", "no", "off") else value


def _lfs_url(url: str) -> str:
    if not re.fullmatch(r"https?://[^/@\s]+(/\S*)?", url):
        raise ValueError("use an https:// or http:// URL, and give the password as `token`")
    return url.rstrip("/")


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


def _name(name: str) -> str:
    if "/" in name or _inner_path(name) != name:
        raise ValueError(f"`{name}` is not a file's name; `move` changes folders")
    return name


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


def _mark(pattern: str) -> str:
    if found := re.fullmatch(r"\^?\[([^\[\]]+)\]\$?", pattern):
        raise ValueError(f"`{pattern}` matches any one of those characters; write '\\[{found[1]}\\]'")
    return pattern


def _glob(glob: str, info: ValidationInfo) -> str:
    is_copybaras = (info.context or {}).get("glob_syntax") == "copybara"
    return check_copybara_glob(glob) if is_copybaras else check_mirror_glob(glob)


Text = Annotated[str, Field(min_length=1)]
Glob = Annotated[str, AfterValidator(_glob)]
Branch = Annotated[str, AfterValidator(_branch)]
RefName = Annotated[str, AfterValidator(_name_or_pattern)]
RefNames = Annotated[dict[RefName, RefName], BeforeValidator(_same_names), AfterValidator(_paired)]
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
    lfs_url: Annotated[str, AfterValidator(_lfs_url)] | None = None
    """The Git LFS server, if it is not where `url` implies."""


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


# Validating a model on its own makes pydantic build its schema a second time, which every command would pay.
USUAL_MARKERS = Markers.model_construct(begin="BEGIN-INTERNAL", end="END-INTERNAL")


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


class Substitution(_Section):
    pattern: Regex
    to: str
    """What replaces each match. `${1}` or `${name}` is a group, `${0}` the whole match, and `$$` a dollar."""

    @model_validator(mode="after")
    def _known_groups(self) -> Self:
        compiled = regex(self.pattern)
        known = {*compiled.groupindex, *map(str, range(compiled.groups + 1))}
        for name in filter(None, REFERENCE.findall(self.to)):
            if name not in known:
                raise ValueError(f"`pattern` has no group `{name}`; for the text itself, write $${{{name}}}")
        if compiled.groups and (found := re.search(r"[$\\]([1-9])", REFERENCE.sub(" ", self.to))):
            advice = f"write a group as ${{{found[1]}}}, and a dollar as $$"
            if found[0].startswith("$") or not REFERENCE.search(self.to):
                raise ValueError(f"`{found[0]}` would be copied as it is; {advice}")
        return self


class Rewrite(Substitution):
    by_line: bool = False
    """Whether each line is matched alone, without its line feed."""
    first_only: bool = False
    """Whether only the first match is replaced: in the file, or with `by_line` in each line."""
    ignore: Many[Regex] = ()
    """Regular expressions for whole files, or with `by_line` whole lines, that stay as they are."""
    paths: Many[Glob] = ()
    """The files to change, by their paths at this step; all by default."""


class Verify(_Section):
    match: Regex | None = None
    no_match: Regex | None = None
    paths: Many[Glob] = ()
    """The files to check, by their paths at this step; all by default."""

    @model_validator(mode="after")
    def _one_pattern(self) -> Self:
        if (self.match is None) == (self.no_match is None):
            raise ValueError("give either `match` or `no_match`")
        return self


class Move(_Section):
    internal: InnerPath
    """A file or folder; `.` is the top."""
    public: InnerPath
    paths: Many[Glob] = ()
    """Which of its files, by their whole paths at this step; all by default."""
    overwrite: bool = False
    """Whether a file replaces one that is at its new path already."""


class Rename(_Section):
    internal: Annotated[Text, AfterValidator(_name)]
    """The name of files in any folder."""
    public: Annotated[str, AfterValidator(_name)]
    suffix: bool = False
    """Whether both are only the ends of names."""
    paths: Many[Glob] = ()
    overwrite: bool = False


class Transform(_Section):
    strip: Strip | None = None
    replace: Replace | None = None
    rewrite: Rewrite | None = None
    verify: Verify | None = None
    move: Move | None = None
    copy_: Move | None = Field(None, alias="copy")
    rename: Rename | None = None
    remove: Annotated[Many[Glob], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _one_step(self) -> Self:
        if sum(step is not None for _, step in self) != 1:
            raise ValueError(
                "give exactly one of strip, replace, rewrite, verify, move, copy, rename, remove"
            )
        return self


class MessageRewrite(Substitution):
    otherwise: str | None = None
    """The whole message, if the pattern does not match."""


class Authors(_Section):
    map: dict[str, Author] = Field(default_factory=dict)
    """For an internal address, the public `Name <address>`."""
    keep: Many[Text] = ()
    """Internal addresses whose authors are exported unchanged, in spite of `default`."""
    default: Author | None = None
    """The author to show for all other internal authors. By default they are exported unchanged."""


class Messages(_Section):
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


class Squash(_Section):
    title: Text | None = None
    """What the message starts with; by default the number of changes, or a lone change's own words."""
    changes: Literal["subjects", "messages", "hide"] = "subjects"
    """What the message tells of each change. `hide` leaves out the authors too."""


class PullRequestWords(_Section):
    title: Text | None = None
    body: str = ""


class MirrorConfig(_Section):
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
    squash: Annotated[Squash | None, BeforeValidator(_on_or_off)] = None
    """Carry all that waits as one commit."""
    skip_commits: Many[Annotated[Regex, AfterValidator(_selective), AfterValidator(_mark)]] = ()
    """Marks in a message. Such a commit's changes wait for the next, and its words and author stay behind."""
    review: InternalReview = Field(default_factory=dict, validate_default=True)
    glob_syntax: Literal["gitignore", "copybara"] = "gitignore"
    include: Many[Glob] = Field((), min_length=1)
    """If given, all other files are internal-only. Relative to `internal.path`."""
    internal_only: Many[Glob] = ()
    """Never exported, and never written by an import. Relative to `internal.path`."""
    public_only: Many[Glob] = ()
    """Never imported, and never changed by an export, except through a pull request's merge."""
    export_pending: Annotated[str, AfterValidator(_ref_pattern)] | None = None
    """The internal refs to export as pull requests."""
    transforms: tuple[Transform, ...] = ()
    """In export order; an import runs them backwards."""
    binary_matches: Literal["ignore", "refuse"] = "ignore"
    """What to do if a binary file has the text of a `replace` or `rewrite`, which cannot change it."""
    export_submodules: bool = True
    forbid: Many[Annotated[Regex, AfterValidator(_selective)]] = ()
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
    trailer: Annotated[str, AfterValidator(_trailer)] = "GitOrigin-RevId"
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


def _cross_check(config: MirrorConfig) -> Iterator[tuple[Steps, str]]:
    if config.public.branch in config.branches:
        yield ("branches", config.public.branch), "this is `public.branch`, which is mirrored already"
    if config.public.url == config.internal.url:
        yield ("internal", "url"), "the public and the internal repository are the same"
    if config.review.hook and config.import_to != "review":
        yield ("review", "hook"), "the hook runs only with `import_to: review`"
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
    return validate(MirrorConfig, Document(root, tuple(problems)), _cross_check, path.absolute().parent)


def load_mirror(path: Path) -> MirrorConfig:
    return parse_mirror(read_bytes(path), path)
