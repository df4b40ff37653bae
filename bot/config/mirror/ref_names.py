"""Translates the names of branches and tags between the two sides, by pairs that may each have one `*`."""

from collections.abc import Iterable


def counterpart(name: str, pairs: Iterable[tuple[str, str]]) -> str | None:
    """Return what the first pair that matches turns `name` into. Exact names come before patterns."""
    for source, target in sorted(pairs, key=lambda pair: "*" in pair[0]):
        prefix, star, suffix = source.partition("*")
        if name == source and not star:
            return target
        if star and len(name) > len(prefix + suffix) and name.startswith(prefix) and name.endswith(suffix):
            return target.replace("*", name[len(prefix) : len(name) - len(suffix)])
    return None
