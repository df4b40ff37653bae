"""The part of a comment or a review that a decision needs, so that pasted logs take up no room."""

import hashlib
import threading
from dataclasses import replace

import cachetools

from bot.model.pulls import Event
from bot.policy.syntax import may_hold_commands, read_commands

# A shorter text is kept as it is, since cutting it down would cost more than it saves.
_SHORT = 1000
_REMEMBERED_CHARACTERS = 1_000_000
# Without its cache, which would hold on to the very texts that are to be let go.
_read = read_commands.__wrapped__


# The last comments are read again at each event, and parsing a long one takes a while.
@cachetools.cached(
    cachetools.LRUCache(_REMEMBERED_CHARACTERS, getsizeof=lambda excerpt: 100 + len(excerpt)),
    key=lambda text: hashlib.blake2b(text.encode(errors="surrogatepass")).digest(),
    lock=threading.Lock(),
)
def _command_lines(text: str) -> str:
    """Only the lines with commands, if the parser finds in them exactly what it finds in the whole text."""
    commands, _ = reading = _read(text)
    if not commands:
        return ""
    words = {f"/{command.typed}" for command in commands}
    lines = [line for line in text.splitlines() if any(word in line.lower() for word in words)]
    excerpt = "\n\n".join(lines)
    return excerpt if _read(excerpt) == reading else text


def with_needed_text(event: Event, bot_login: str) -> Event:
    """The event with no more of its text than policies read: commands, and the bot's own comments."""
    is_ours = event.actor is not None and event.actor.login == bot_login
    if is_ours or event.kind not in ("comment", "review", "review_comment"):
        return event
    if not may_hold_commands(event.text):
        return replace(event, text="")
    return event if len(event.text) <= _SHORT else replace(event, text=_command_lines(event.text))
