"""The `transforms` of a mirror file, and the rewrites of its messages."""

import re
from typing import Annotated, Self

from pydantic import (
    Field,
    model_validator,
)

from bot.config.loader.fields import Many, Regex
from bot.config.loader.patterns import regex
from bot.config.loader.validation import Section
from bot.config.mirror.fields import (
    FileName,
    Glob,
    InnerPath,
    NonEmptyFileName,
    Text,
)

PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
REFERENCE = re.compile(r"\$\$|\$\{(\w+)\}")


class Markers(Section):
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


class Replace(Section):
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


class Substitution(Section):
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


class Verify(Section):
    match: Regex | None = None
    no_match: Regex | None = None
    paths: Many[Glob] = ()
    """The files to check, by their paths at this step; all by default."""

    @model_validator(mode="after")
    def _one_pattern(self) -> Self:
        if (self.match is None) == (self.no_match is None):
            raise ValueError("give either `match` or `no_match`")
        return self


class Move(Section):
    internal: InnerPath
    """A file or folder; `.` is the top."""
    public: InnerPath
    paths: Many[Glob] = ()
    """Which of its files, by their whole paths at this step; all by default."""
    overwrite: bool = False
    """Whether a file replaces one that is at its new path already."""


class Rename(Section):
    internal: NonEmptyFileName
    """The name of files in any folder."""
    public: FileName
    suffix: bool = False
    """Whether both are only the ends of names."""
    paths: Many[Glob] = ()
    overwrite: bool = False


class Write(Section):
    path: Annotated[InnerPath, Field(min_length=1)]
    """The file, by its path at this step."""
    text: str


class Transform(Section):
    strip: Strip | None = None
    replace: Replace | None = None
    rewrite: Rewrite | None = None
    verify: Verify | None = None
    move: Move | None = None
    copy_: Move | None = Field(None, alias="copy")
    rename: Rename | None = None
    remove: Annotated[Many[Glob], Field(min_length=1)] | None = None
    write: Write | None = None

    @model_validator(mode="after")
    def _one_step(self) -> Self:
        if sum(step is not None for _, step in self) != 1:
            raise ValueError(
                "give exactly one of strip, replace, rewrite, verify, move, copy, rename, remove, write"
            )
        return self


class MessageRewrite(Substitution):
    otherwise: str | None = None
    """The whole message, if the pattern does not match."""
