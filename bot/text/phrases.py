"""Small pieces of sentences."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from bot.model.people import Account
from bot.model.problems import Place
from bot.text.escape import code, one_line


def person(account: Account) -> str:
    """Name an account in a code span, so that editing the status comment notifies nobody."""
    return code(f"@{account.login}")


def short(commit: str) -> str:
    return code(commit[:7])


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(parts: Sequence[str], word: str = "and", most: int = 8) -> str:
    if len(parts) > most:
        parts = [*parts[:most], f"{len(parts) - most:,} more"]
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else "".join(parts)


def codes(names: Iterable[str], word: str = "and") -> str:
    return joined([code(name) for name in names], word)


def moment(at: datetime) -> str:
    return at.astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


def span(duration: timedelta) -> str:
    seconds = round(duration.total_seconds())
    units = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
    unit, size = next((unit, size) for unit, size in units if seconds % size == 0)
    return count(seconds // size, unit)


def place(where: Place | None) -> str:
    return code(str(where)) if where else ""


def who(entries: Sequence[str]) -> str:
    """The people that a list of roles and teams stands for."""

    def one(entry: str) -> str:
        if "/" in entry:
            return f"a member of {code(entry)}"
        return {"anyone": "anyone", "author": "the author"}.get(entry, f"someone with {entry} access")

    return joined([one(entry) for entry in entries], "or") or "nobody"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def plain(markdown: str, limit: int = 200) -> str:
    """Strip the Markdown from one of our own sentences."""
    return one_line(markdown.replace("`", ""), limit)
