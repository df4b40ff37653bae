"""What the public is told of a pause. It gives the reason, and never who paused."""

from bot.model.controls import Part, Pause
from bot.text.escape import code, one_line

MAX_REASON = 300
_SUBJECTS: dict[Part, str] = {
    "repo": "Pullwright is",
    "landing": "Landing is",
    "import": "Imports are",
    "export": "Exports are",
    "pool": "The pool is",
}
_PAUSED = "paused by the operator"
_NOTICE_MARK = "<!-- pullwright:paused -->"


def plain(pause: Pause) -> str:
    """Describe a pause in plain text. The result is not escaped for Markdown."""
    return f"{_SUBJECTS[pause.target.part]} {_PAUSED}: {one_line(pause.reason, MAX_REASON)}"


def markdown(pause: Pause) -> str:
    return f"{_SUBJECTS[pause.target.part]} {_PAUSED}: {code(pause.reason, MAX_REASON)}"


def is_pause(reason: str) -> bool:
    """Whether a landing's reason is one that `plain` made."""
    return reason.startswith(tuple(f"{subject} {_PAUSED}: " for subject in _SUBJECTS.values()))


def without_notice(status: str, mark: str) -> str:
    return status.removeprefix(mark).rpartition(_NOTICE_MARK)[2].strip()


def with_notice(status: str, mark: str, pause: Pause) -> str:
    """Put a pause's notice at the top of a status comment, in place of any earlier notice."""
    notice = (
        f"> ⏸️ **{markdown(pause)}**\n> Nothing here is updated until it resumes. "
        "Pushes, reviews and commands are taken up then."
    )
    return f"{mark}\n{notice}\n\n{_NOTICE_MARK}\n\n{without_notice(status, mark)}".strip()
