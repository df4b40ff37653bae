"""The `when` condition of a rule."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator, Field, NonNegativeInt

from bot.config.loader.document import Steps
from bot.config.loader.fields import (
    BranchPattern,
    Duration,
    Login,
    Many,
    PathFilter,
    PathList,
    Regex,
    Team,
    Trimmed,
)
from bot.config.loader.validation import Section

# Drop the line break that a YAML block adds at its end.
_Expression = Annotated[Regex, AfterValidator(lambda pattern: pattern.removesuffix("\n"))]


class SizeRange(Section):
    min: NonNegativeInt = 0
    """At least this many counted lines."""
    max: NonNegativeInt | None = None
    """At most this many counted lines."""


class Condition(Section):
    """Every key that is given must be true. A list is true when any one of its entries is."""

    paths: PathFilter | None = None
    """A changed file matches. A list of only `!` patterns means every other file. A renamed file counts under
    both of its names."""
    only_paths: PathFilter | None = None
    """At least one file changes, and every changed file matches."""
    exclude_paths: PathList = ()
    """Files that `paths` and `only_paths` ignore."""
    title: _Expression | None = None
    """The title matches this regular expression. Start it with `(?i)` to ignore case."""
    body: _Expression | None = None
    """The description matches this regular expression."""
    author: Many[Login] | None = None
    """The author is one of these accounts."""
    team: Many[Team] | None = None
    """The author is in one of these teams."""
    labels: Many[Trimmed] | None = None
    """The pull request has one of these labels. `*` is any text."""
    base: Many[BranchPattern] | None = None
    """The branch to land on is one of these. `*` is any text."""
    head: Many[BranchPattern] | None = None
    """The pull request's own branch is one of these. `*` is any text."""
    size: SizeRange | None = None
    """The lines counted for the size label are in this range."""
    draft: bool | None = None
    """The pull request is, or is not, a draft."""
    fork: bool | None = None
    """The pull request's branch is, or is not, in a fork."""
    first_time: bool | None = None
    """The author is, or is not, a person with no commit or role here that GitHub shows to the App."""
    checks: Many[Trimmed] | None = None
    """All of these checks or commit statuses, from outside Pullwright, have passed on the head. A job or a
    gate waits until they have finished. With `*`, at least one must match, and all that match must pass."""
    age: Duration | None = None
    """The pull request was opened at least this long ago."""
    all: tuple["Condition", ...] = ()
    """All of these conditions are true."""
    any: tuple["Condition", ...] | None = None
    """At least one of these conditions is true."""
    not_: "Condition | None" = Field(None, alias="not")
    """This condition is false."""

    def walk(self, steps: Steps = ()) -> Iterator[tuple[Steps, "Condition"]]:
        """Yield this condition and all those nested in it, each with its path."""
        yield steps, self
        for key, parts in (("all", self.all), ("any", self.any or ())):
            for index, part in enumerate(parts):
                yield from part.walk((*steps, key, index))
        if self.not_:
            yield from self.not_.walk((*steps, "not"))
