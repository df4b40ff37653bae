"""The `when` of a rule. Every key that is given must hold."""

from collections.abc import Iterator

from pydantic import Field, NonNegativeInt

from bot.config.document import Steps
from bot.config.fields import Duration, Glob, Login, Many, Regex, Team
from bot.config.validation import Section


class SizeRange(Section):
    min: NonNegativeInt = 0
    """At least this many counted lines."""
    max: NonNegativeInt | None = None
    """At most this many counted lines."""


class Condition(Section):
    """Every key that is given must hold. A list holds when any one of its entries does."""

    paths: Many[Glob] | None = None
    """A changed file matches. A renamed file counts under both of its names."""
    only_paths: Many[Glob] | None = None
    """At least one file changes, and every changed file matches."""
    exclude_paths: Many[Glob] = ()
    """Files that `paths` and `only_paths` overlook."""
    title: Regex | None = None
    """The title holds this regular expression. Start it with `(?i)` to ignore case."""
    body: Regex | None = None
    """The description holds this regular expression."""
    author: Many[Login] | None = None
    """The opener is one of these accounts."""
    team: Many[Team] | None = None
    """The opener is in one of these teams."""
    labels: Many[str] | None = None
    """The pull request has one of these labels. `*` is any text."""
    base: Many[str] | None = None
    """The branch to land on is one of these. `*` is any text."""
    head: Many[str] | None = None
    """The pull request's own branch is one of these. `*` is any text."""
    size: SizeRange | None = None
    """The lines counted for the size label are in this range."""
    draft: bool | None = None
    """The pull request is, or is not, a draft."""
    checks: Many[str] | None = None
    """All of these checks or commit statuses, from outside Pullwright, have passed on the head. A job or a
    gate waits until they have finished."""
    age: Duration | None = None
    """The pull request was opened at least this long ago."""
    all: tuple["Condition", ...] = ()
    """Every one of these conditions holds."""
    any: tuple["Condition", ...] | None = None
    """At least one of these conditions holds."""
    not_: "Condition | None" = Field(None, alias="not")
    """This condition does not hold."""

    def walk(self, steps: Steps = ()) -> Iterator[tuple[Steps, "Condition"]]:
        """This condition and all those inside it, each with its path."""
        yield steps, self
        for key, parts in (("all", self.all), ("any", self.any or ())):
            for index, part in enumerate(parts):
                yield from part.walk((*steps, key, index))
        if self.not_:
            yield from self.not_.walk((*steps, "not"))
