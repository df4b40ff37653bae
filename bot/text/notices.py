"""The wording of notifications. Users' text goes through the destination's own `quote`."""

import re
from collections.abc import Callable, Sequence

from bot.model.notices import Kind, Notice
from bot.model.runs import RunResult
from bot.text.escape import one_line
from bot.text.phrases import count

Quote = Callable[[str, int], str]
MAX_LISTED = 10
# Google Chat and Slack both cut or split a text at about 4,000 characters.
MAX_CHARACTERS = 3500
TEST = "This is a test message from Pullwright. Nothing has failed."
_EVENTS: dict[Kind, tuple[str, str]] = {
    "scheduled": ("a scheduled run failed", "the scheduled run passes again"),
    "landed": ("a run after landing failed", "the run after landing passes again"),
    "tag": ("a run for a tag failed", "the run for a tag passes again"),
    "culprit": ("the search for the culprit has ended",) * 2,
    "quarantine": ("a test's quarantine is due for review",) * 2,
    "queue": ("the merge queue is held up", "the merge queue moves again"),
    "drift": ("the mirror has drifted, and exports have stopped", "the mirror's drift is mended"),
    "leak": ("the mirror refused to publish a change", "the mirror's refusal is mended"),
    "mirror": ("the mirror is stuck", "the mirror works again"),
    "parked": ("work keeps failing, and is parked", "no work is parked any more"),
}
_LOOK_ALIKES = str.maketrans("<>`@&", "\u2039\u203a\u02cb\uff20\uff06")


def about_run(commit: str, result: RunResult, tag: str = "") -> str:
    where = f"Tag {tag}, commit" if tag else "Commit"
    tests = ", ".join(test.name for test in result.failed_tests[:3])
    return one_line(f"{where} {commit[:12]}. {result.reason} {f'Failed: {tests}' if tests else ''}", 500)


def parked_work(kind: str, repo: str | None, pull: int, error: str) -> str:
    where = (repo or "") + (f"#{pull}" if pull and kind == "pull" else "")
    return one_line(f"{kind} {where}".strip() + f": {error}", 120)


def parked_detail(total: int, new: int, examples: Sequence[str]) -> str:
    how_many = f"{total:,} parked so far" if new == total else f"{new:,} more parked, {total:,} in all"
    return f"{how_many}: {'; '.join(examples)}"


def chat_quote(text: str, limit: int) -> str:
    """Quote users' text for a chat. Chats find mentions and links even in code, so those are broken up."""
    text = one_line(text, limit).translate(_LOOK_ALIKES)
    return "`" + (re.sub(r"(?<=[^\s.])[.:](?=[^\s\d])", "\\g<0>\u200b", text) or " ") + "`"


def headline(notice: Notice, quote: Quote) -> str:
    """Write a notice's first line. A repository whose name was left out is a private one."""
    where = (
        quote(notice.repo, 150) if notice.repo else "A private repository" if notice.repo_id else "Pullwright"
    )
    where += f" {quote(notice.subject, 100)}" if notice.subject else ""
    event = _EVENTS[notice.kind][not notice.failing]
    sign = "🔔" if notice.kind == "quarantine" else "❌" if notice.failing else "✅"
    return f"{sign} {where}: {event}{' (in shadow)' if notice.in_shadow else ''}."


def message(notices: Sequence[Notice], quote: Quote, site: str | None) -> str:
    parts: list[str] = []
    for notice in notices[:MAX_LISTED]:
        lines = [headline(notice, quote)]
        lines += [quote(words, 700) for words in (notice.summary, notice.detail) if words]
        lines += [site + notice.page] if site and notice.page else []
        if parts and sum(map(len, [*parts, *lines])) > MAX_CHARACTERS:
            break
        parts.append("\n".join(lines))
    if rest := notices[len(parts) :]:
        failures = sum(notice.failing for notice in rest)
        parts.append(
            f"And {len(rest):,} more: {count(failures, 'failure')}, {len(rest) - failures:,} recovered."
        )
    return "\n\n".join(parts)


def mark(message_id: str) -> str:
    """The hidden first line of a comment, by which a retry sees that it was posted already."""
    return f"<!-- pullwright:notice:{message_id} -->"
