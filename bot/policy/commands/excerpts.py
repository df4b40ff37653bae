"""Cuts a comment or a review down to what a decision needs, so that pasted logs take up no room."""

import hashlib
import threading
from dataclasses import replace

import cachetools

from bot.model.pulls import Event
from bot.policy.commands.syntax import Command, may_hold_commands, read_commands, with_slashes

# The most that is kept of one text, so that a few comments cannot take a pull request past its limit.
MAX_EXCERPT = 1000
_MAX_HOLD_REASON = 200
_MAX_ANSWERED = 5
# The text to put before a command so that it is read as being in the same kind of place again.
_LEADS = {"paragraph": "", "elsewhere": "- ", "unclear": "@someone "}
_REMEMBERED_CHARACTERS = 1_000_000
# Bypass the parser's cache, which would keep the very texts that are to be freed.
_read = read_commands.__wrapped__


def _with_short_reason(command: Command) -> Command:
    short = replace(command, rest=command.rest[:_MAX_HOLD_REASON].rstrip())
    return short if command.name == "hold" and short.is_stop else command


def _written_out(commands: tuple[Command, ...]) -> str:
    return "\n\n".join(f"{_LEADS[one.place]}/{one.typed} {one.rest}".rstrip() for one in commands)


def _only_stops_work(commands: tuple[Command, ...]) -> str:
    """Build a text with each kind of stop and a few other commands, placed so that only the stops work.

    The other commands are only answered.
    """
    stops, others = dict[Command, None](), dict[Command, None]()
    for one in commands:
        rest = "cancel" if one.says_cancel else ""
        bare = Command(one.typed, rest, "unclear" if one.place == "unclear" else "elsewhere")
        (stops if one.is_stop else others)[bare] = None
    return _written_out((*stops, *list(others)[:_MAX_ANSWERED]))


# The last comments are read again at each event, and parsing a long one takes a while.
@cachetools.cached(
    cachetools.LRUCache(_REMEMBERED_CHARACTERS, getsizeof=lambda excerpt: 100 + len(excerpt)),
    key=lambda text: hashlib.blake2b(text.encode(errors="surrogatepass")).digest(),
    lock=threading.Lock(),
)
def _command_lines(text: str) -> str:
    """Return a short text with the same commands or, if there is none, one in which only the stops work."""
    commands, _ = reading = _read(text)
    if not commands:
        return ""
    words = {f"/{command.typed}" for command in commands}
    lines = [line for line in text.splitlines() if any(word in line.lower() for word in words)]
    excerpt = "\n\n".join(lines)
    if len(excerpt) <= MAX_EXCERPT and _read(excerpt) == reading:
        return excerpt
    excerpt = _written_out(shortened := tuple(map(_with_short_reason, commands)))
    if len(excerpt) <= MAX_EXCERPT and _read(excerpt)[0] == shortened:
        return excerpt
    return _only_stops_work(commands)


def with_needed_text(event: Event, bot_login: str) -> Event:
    """Return the event with only the text that policies read: commands, and the bot's own comments."""
    is_ours = event.actor is not None and event.actor.login == bot_login
    if is_ours or event.kind not in ("comment", "review", "review_comment"):
        return event
    if not may_hold_commands(text := with_slashes(event.text, bot_login)):
        return replace(event, text="")
    return event if len(event.text) <= MAX_EXCERPT else replace(event, text=_command_lines(text))
