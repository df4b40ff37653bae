"""What Pullwright knows of GitHub's own merge queue. It is stored as JSON, so a new field needs a default."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GroupMember:
    """What the groups that contain a pull request must know of it. Its own plan works that out."""

    number: int
    commit: str
    base: str
    jobs: tuple[str, ...] = ()
    """The required jobs that apply to it, and that nobody has overridden."""
    granted: tuple[str, ...] = ()
    """The jobs that may run on its commit."""
    trusted: bool = False


@dataclass(frozen=True)
class GroupContents:
    """What a group's commit is made of."""

    base_commit: str
    heads: tuple[tuple[int, str], ...]
    """The pull requests that are merged into it, in order, each with its commit."""
    members: tuple[GroupMember, ...] = ()
    """What is stored of the pull requests in the queue. It may lack some, or be about an older commit."""


@dataclass(frozen=True)
class ListedEntry:
    """An entry as GitHub lists it. Its commits are empty until GitHub has built its group."""

    number: int
    head: str
    commit: str
    built_on: str
