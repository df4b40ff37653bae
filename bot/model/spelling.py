"""Finds the name that someone meant, only where what they typed is a slip away from it."""

import re
from collections.abc import Iterable

_WORD = re.compile(r"[^\W_]+")
_LONGEST = 300


def _within(typed: str, name: str, slips: int) -> bool:
    """Tell whether so many slips explain the difference. A slip adds, drops, changes or swaps letters."""
    if typed == name or not slips or abs(len(typed) - len(name)) > slips:
        return typed == name
    same = next((at for at, (one, other) in enumerate(zip(typed, name, strict=False)) if one != other), None)
    if same is None:
        return True
    typed, name = typed[same:], name[same:]
    rests = [(typed[1:], name), (typed, name[1:]), (typed[1:], name[1:])]
    rests += [(typed[2:], name[2:])] if typed[:2] == name[1::-1] else []
    return any(_within(*rest, slips - 1) for rest in rests)


def _slips(typed: list[str], name: list[str]) -> int | None:
    """Count the slips between two names, given as words, or return None if they are too many.

    The allowance depends only on the words that differ, so that `acme/jax` is no nearer to `acme/flux` than
    `jax` is to `flux`.
    """
    if (one := "".join(typed)) == (other := "".join(name)):
        return 0
    differing = ("".join(word for word in a if word not in b) for a, b in ((typed, name), (name, typed)))
    short, long = sorted(differing, key=len)
    # In a word as short as `gpu`, another letter makes another word.
    changed_letter = len(short) == len(long) and sorted(short) != sorted(long)
    allowed = 0 if len(short) < 2 or (len(long) < 4 and changed_letter) else 1 if len(long) < 8 else 2
    return next((count for count in range(1, allowed + 1) if _within(one, other, count)), None)


def nearest(typed: str, names: Iterable[str]) -> str | None:
    """Return the name that was most likely meant, or None if none is near.

    Letter case and punctuation do not count. Failing a slip, it is the only name that has every word typed.
    """
    if len(typed) > _LONGEST or not (words := _WORD.findall(typed.lower())):
        return None
    known = {name: _WORD.findall(name.lower()) for name in names}
    near = [(count, name) for name, its in known.items() if (count := _slips(words, its)) is not None]
    if near:
        return min(near)[1]
    longer = [name for name, its in known.items() if set(words) <= set(its)]
    return longer[0] if len(longer) == 1 and len(typed) > 2 else None
