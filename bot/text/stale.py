"""The reminder to an author who has let their turn pass, and the note on closing."""

from datetime import timedelta

from bot.model.people import Account
from bot.model.plan import Turn
from bot.text.phrases import span
from bot.text.turns import authors_steps


def reminder(
    own_text: str | None, author: Account | None, turn: Turn, after: timedelta, close_after: timedelta | None
) -> str:
    """Write the reminder. A closing is announced even where the rules have their own text."""
    warning = f" It will be closed in {span(close_after)} otherwise." if close_after is not None else ""
    if own_text:
        parts = [own_text.strip().replace("{author}", f"@{author.login}" if author else "there")]
        parts += [f"Comment or push to keep it going.{warning}"] if warning else []
    else:
        greeting = f"@{author.login}: nothing" if author else "Nothing"
        parts = [
            f"{greeting} has happened here for {span(after)}. Comment or push to keep it going.{warning}"
        ]
        parts += authors_steps(turn.gates)[:1]
    return "\n\n".join(parts)


def closing(close_after: timedelta, can_reopen: bool) -> str:
    closed = f"Closed, as nothing has happened in the {span(close_after)} since the reminder."
    step = "comment `/reopen` or ask a maintainer" if can_reopen else "ask a maintainer to reopen it"
    return f"{closed} To go on, {step}."
