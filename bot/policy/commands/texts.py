"""Finds the new commands in a pull request's description, comments and reviews.

Any of these can be edited. For each version of a text that has commands, a stored reading lists them, so that
an edit runs only the commands that it added.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from bot.model.decisions.acts import ActJudged, Reading, TextRead
from bot.model.digests import digest
from bot.model.people import Account
from bot.model.pulls import Event, Pull
from bot.policy.commands.syntax import Command, may_hold_commands, read_commands, with_slashes
from bot.policy.ledger import Ledger

MAX_COMMANDS = 20
# An earlier release left these to other bots.
_CHANGE_THE_PULL = ("close", "reopen", "retitle")
TEXT_KINDS = ("comment", "review", "review_comment", "description")


@dataclass(frozen=True)
class Text:
    """A text as first written, or one edit of it."""

    act: Event
    """The act that wrote this version. For an edit, it has the edit's time and editor, and its own id."""
    source: Event
    commands: tuple[Command, ...] = ()
    """The commands that were not there at the last reading."""
    reading: tuple[TextRead, Reading] | None = None
    """The reading to store once the commands have been dealt with."""
    intricate: bool = False
    """Whether the text nests so deeply that only its stops could be found."""
    cut_short: bool = False
    old: bool = False
    """Whether the text could have been read earlier, so that nobody is waiting for an answer to it now."""

    @property
    def writers(self) -> list[Account]:
        """Who may have written a new line: the last editor, or the author."""
        return list(dict.fromkeys(filter(None, (self.act.actor, self.source.actor))))

    @property
    def edited_by_another(self) -> bool:
        return self.source.edited and self.source.editor != self.source.actor


def _description(pull: Pull) -> Event:
    edited_at = pull.body_edited_at
    return Event(
        "description", "description", pull.created_at, pull.author, pull.body,
        edited=edited_at is not None, edited_at=edited_at, editor=pull.body_editor,
    )  # fmt: skip


def before_upgrade(ledger: Ledger, at: datetime) -> bool:
    """Tell whether, at that time, the pull request was served by a release that read fewer kinds of text."""
    upgraded_at = ledger.snapshot.records.upgraded_at
    return upgraded_at is not None and at < upgraded_at


def _keyed(commands: tuple[Command, ...]) -> dict[str, Command]:
    """Return the commands that may run, each under a key that an edit elsewhere in the text leaves as it is.

    Past the limit, the last stop of each kind is still among them.
    """
    repeats, first, stops = Counter[object](), {}, {}
    for index, command in enumerate(commands):
        line = (command.typed, command.words, command.place == "unclear")
        repeats[line] += 1
        key = digest(line, repeats[line])[:12]
        if index < MAX_COMMANDS:
            first[key] = command
        elif command.is_stop:
            stops[command.name, command.place] = (key, command)
    return first | dict(stops.values())


def _is_old(ledger: Ledger, source: Event, act: Event, commands: tuple[Command, ...], first: bool) -> bool:
    """Tell whether an earlier release, or this one while holds were not live, skipped this version."""
    judged = ledger.recall(ActJudged(source.id))
    if source.edited:
        # An earlier release did not note which commands it ran, so none may be taken for new.
        ran_some = first and judged is not None and judged.outcome in ("accepted", "refused")
        return before_upgrade(ledger, source.at if ran_some else act.at)
    # Every release judges these as soon as it sees them.
    always_read = source.kind == "review" or (
        source.kind == "comment"
        and any(one.place == "paragraph" and one.name not in _CHANGE_THE_PULL for one in commands)
    )
    return judged is not None or (before_upgrade(ledger, act.at) and not always_read)


def _writer(ledger: Ledger, source: Event) -> Account | None:
    """Return whom a text counts as written by.

    An App that rewrites a description does not become its writer.
    """
    writer = source.editor if source.editor and not source.editor.is_app else source.actor
    return None if ledger.snapshot.is_bot(writer) else writer


def _read(ledger: Ledger, source: Event, readings: list[Reading]) -> Text | None:
    """Read a text's new commands. Return None if it never had any, or is unchanged since the last reading."""
    if (writer := _writer(ledger, source)) is None:
        return None
    # An earlier release took no command after its name, and a late reading must not give one an effect.
    earlier = before_upgrade(ledger, source.edited_at or source.at)
    body = source.text if earlier else with_slashes(source.text, ledger.snapshot.bot_login)
    body = body if may_hold_commands(body) else ""
    if not (body or readings):
        return None
    at, state = max(source.at, source.edited_at or source.at), digest(body, ledger.has("review"))
    last = readings[-1] if readings else Reading("", at, ())
    known = last.commands
    # GitHub may still show the text from before an edit that was read already.
    if state == last.fingerprint or at < last.written_at:
        return None
    found, intricate = read_commands(body)
    # While holds are not live they stay unread, to be taken on going live.
    keyed = {
        key: command
        for key, command in _keyed(found).items()
        if ledger.has("review") or key in known or command.name not in ("hold", "unhold")
    }
    taken_before = not readings and (source.id in ledger.holds or source.id in ledger.snapshot.records.lifted)
    new = [
        one for key, one in keyed.items() if key not in known and not (taken_before and one.name == "hold")
    ]
    act = replace(source, at=at, actor=writer)
    if readings or ledger.is_decided(ActJudged(source.id)) or (source.kind == "review" and source.edited):
        act = replace(act, id=f"{source.id}:{len(readings)}", verdict="")
    return Text(
        act,
        source,
        tuple(new),
        (TextRead(source.id, len(readings)), Reading(state, at, tuple(keyed))),
        intricate=intricate,
        cut_short=len(found) > MAX_COMMANDS and bool(new),
        old=_is_old(ledger, source, act, found, not readings),
    )


def unread(ledger: Ledger) -> Iterator[Text]:
    """Yield each text whose commands are new or have changed."""
    pull, readings = ledger.pull, TextRead.by_source(ledger.decisions.values())
    for source in (_description(pull), *pull.timeline, *pull.review_comments):
        if source.kind in TEXT_KINDS and (text := _read(ledger, source, readings.get(source.id, []))):
            yield text
