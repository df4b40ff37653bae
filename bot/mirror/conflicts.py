"""Writes and finds the conflict markers that hand a change to a person when it cannot be imported."""

import re
import tempfile
from pathlib import Path

from bot.git import Repository
from bot.mirror.errors import MirrorError

_OURS, _THEIRS = "pullwright: internal", "pullwright: public"
# Only the mirror's own labels count, so a manual that shows a conflict is still exported.
_MARKER = re.compile(rb"^[ \t]*(?:<{7} %s|>{7} %s)\b" % (_OURS.encode(), _THEIRS.encode()), re.MULTILINE)


class NeedsSettling(MirrorError):
    """A change was refused because private text has no proven place in it. A person can choose one."""


def has_conflict_marker(content: bytes) -> bool:
    return b" pullwright: " in content and _MARKER.search(content) is not None


def marked_merge(scratch: Path, ours: bytes, base: bytes, theirs: bytes) -> bytes:
    """Return a three-way merge that has at least one marked conflict. `scratch` is a private folder."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        for name, content in (("ours", ours), ("base", base), ("theirs", theirs)):
            Path(folder, name).write_bytes(content)
        labels = ("-L", _OURS, "-L", "base", "-L", _THEIRS)
        merged = Repository(Path(folder)).attempt("merge-file", "--stdout", *labels, "ours", "base", "theirs")
    if has_conflict_marker(merged.stdout):
        return merged.stdout
    # Git would have guessed, so the two versions are shown whole.
    first, second = (text if text[-1:] in b"\n" else text + b"\n" for text in (ours, theirs))
    return b"<<<<<<< %s\n%s=======\n%s>>>>>>> %s\n" % (_OURS.encode(), first, second, _THEIRS.encode())
