"""Plain words for the shadow's report and the preview. They are for the operator, and never go to GitHub."""

import math
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from bot.model.modes import FEATURES, EffectiveModes, Mode
from bot.model.shadow import PlannedAction
from bot.text.escape import one_line
from bot.text.phrases import count, moment

HOW_TO_GO_LIVE = (
    "To go live, set `live` under `modes` in the server file, or in PULLWRIGHT_MODE, and restart the server."
)
LEFT_BEHIND = "These were given in shadow and will not count. People must give them again:"
LAPSED = "back in shadow, as the rules changed between the preview and going live"
HOLDS_UNHEEDED = (
    "While `review` is not live, /hold gets no answer and stops no job or stale clock. "
    "Only the hold label does, where a rule names it and something else sets it."
)
CHECKS_END = (
    "Checks that have passed are withdrawn, and new commits get none, which blocks a branch that needs one. "
    "Take them out of the branch's rules, or for a short stop pause instead: see `pullwright pause --help`."
)
_IN_MODE: dict[Mode, str] = {"live": "Live", "shadow": "In shadow", "off": "Off"}
_REACTIONS = {"THUMBS_UP": "👍", "CONFUSED": "😕", "EYES": "👀"}
_VERBS = {
    "check": "report the check",
    "status comment": "write the status comment",
    "move card": "move the card to",
    "comment": "comment:",
    "react": "react with",
    "request review": "request a review from",
    "reopen": "reopen it",
    "retitle": "change the title to",
    "edit comment": "add to an earlier reply",
    "change base": "change the base branch to",
    "revert": "open a revert on",
    "cherry-pick": "open a cherry-pick to",
    "rebase": "rebase onto",
    "delete branch": "delete the branch",
    "withdraw review request": "withdraw the review request to",
    "grant": "count a permission to",
    "hold": "count a hold",
}


def named(features: Sequence[str]) -> str:
    return "everything" if tuple(features) == FEATURES else ", ".join(features)


def modes(effective: EffectiveModes) -> str:
    parts = [
        f"{words}: {named(features)}."
        for mode, words in _IN_MODE.items()
        if (features := effective.features(mode))
    ]
    since = f" The shadow began on {moment(effective.shadow_since)}." if effective.shadow_since else ""
    return " ".join(parts) + since


def pending(repo: str, effective: EffectiveModes) -> str:
    return (
        f"Set to live, and still in shadow: {named(effective.pending)}. "
        f"Run `pullwright shadow preview {repo}`, then `pullwright shadow go-live {repo}`."
    )


def where(number: int) -> str:
    return f"#{number}" if number else "default branch"


def step(one: PlannedAction) -> str:
    subject = _REACTIONS.get(one.subject, one.subject) if one.kind == "react" else one.subject
    return one_line(f"{_VERBS.get(one.kind, one.kind)} {subject}", 240)


def given(steps: Iterable[PlannedAction]) -> str:
    """List grants and holds on one line."""
    return "; ".join(one_line(f"hold, {one.subject}" if one.kind == "hold" else one.subject) for one in steps)


def share(part: float | None) -> str:
    """Format a fraction as a percentage, rounded down so that 100% means all."""
    return "-" if part is None else f"{math.floor(round(part * 100, 6))}%"


def totals(steps: Iterable[PlannedAction]) -> str:
    counts = Counter(one.kind for one in steps)
    return ", ".join(f"{kind} {number:,}" for kind, number in counts.most_common()) or "no write"


def incomplete(unseen: int | None) -> str:
    if unseen is None:
        return "Incomplete: the server has yet to read the newest rules and list the backlog. Is it running?"
    return f"Incomplete: the server has yet to evaluate {count(unseen, 'open pull request')}."


def new_labels(names: Sequence[str]) -> str:
    return f"It would create {count(len(names), 'label')}: {', '.join(one_line(name) for name in names)}."


def mirror(file: str) -> str:
    command = f"pullwright mirror export {shlex.quote(file)} --dry-run"
    return f"The mirror's pushes are not listed. For those, run `{command}`."


def lacking(repo: str, permissions: Sequence[str]) -> str:
    return (
        f"{repo} cannot go live: when the server last looked, the App lacked {', '.join(permissions)}. "
        f"`pullwright doctor --repo {repo}` says how to grant that."
    )


def caveats(live: Collection[str]) -> list[str]:
    """List the warnings about running with only these features live."""
    return [HOLDS_UNHEEDED] if "review" not in live and ("jobs" in live or "stale" in live) else []


def going_back(before: Collection[str], after: Collection[str], with_checks: Collection[str]) -> list[str]:
    """List the warnings about changing the live features from `before` to `after`."""
    unchecked = any(one in before and one not in after for one in with_checks)
    return [CHECKS_END] * unchecked + [one for one in caveats(after) if one not in caveats(before)]


def went_live(repo: str, features: Sequence[str]) -> str:
    return f"{repo} is live for {named(features)}. Its open pull requests follow at the sweep's pace."
