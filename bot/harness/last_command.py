"""Tells whether a script failed only because its tests did, which a quarantine needs to know.

Under `set -e` a failed test ends the script, so later steps never run. And a later step can fail with the
same status as the tests. So the shell notes each command as it begins, and the status is put down to the
tests only if the script's final command began, and then wrote a report with a failure. That command must be
a test runner itself, since another script could have skipped steps of its own.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from shlex import quote

# Each runner, and its status when tests have failed and nothing else has.
_RUNNERS = {
    r"(^|[\s/])pytest(\s|$)": 1,
    r"(^|[\s/])python[0-9.]*\s+\S*(_test|\btest_\w+)\.py(\s|$)": 1,
    r"(^|[\s/])bazel(isk)?(\s+-\S+)*\s+test\s": 3,
}
# With these options a runner leaves tests out after a failure, or has another reason for the same status.
_HIDES_MORE = re.compile(
    r"\s(-[qsv]*x[qsv]*|--exitfirst|--maxfail|--?fail_?fast|--notest_keep_going|--cov-fail-under)\b"
)


def _note(kit: Path) -> Path:
    return kit / "last-command-"


def watch(kit: Path) -> str:
    """Return shell code that notes each command. It keeps `$_`, and stays out of the output of `set -x`."""
    write = f'printf %s "$BASH_COMMAND" >| {quote(str(_note(kit)))}"${{PULLWRIGHT_WORKER-}}" || :'
    # The script's own EXIT trap shows the same command again, which must not move the note's time.
    is_noted = '[ "$BASH_COMMAND" = "${pullwright_noted-}" ]'
    return (
        f"pullwright_note() {{ {is_noted} || {write}; pullwright_noted=$BASH_COMMAND; }}; "
        """trap '{ pullwright_note "$_"; } 2>/dev/null' DEBUG; """
    )


def _bare(code: str) -> str:
    """Remove comments, and join continued lines."""
    return re.sub(r"(?m)(^|\s)#.*|\\\n", "", code).strip().rstrip(";")


def failed_by_tests(kit: Path, worker: int, script: str, status: int, reports: Iterable[Path]) -> bool:
    note = Path(f"{_note(kit)}{worker}")
    try:
        command, began = note.read_text(errors="replace"), note.stat().st_mtime_ns
        written = (path.read_bytes() for path in reports if path.stat().st_mtime_ns > began)
        has_failure = any(re.search(rb"<(failure|error)\b", report) for report in written)
    except OSError:
        return False
    # Bash prints a command with its own spacing.
    last, whole = ("".join(_bare(code).split()) for code in (command, script))
    is_final = bool(last) and whole.endswith(last) and whole.count(last) == 1
    # A pipeline's note names only its last part, so the runner is looked for in the script.
    line = re.split(r"\n|;|&&", _bare(script))[-1]
    means_failed_tests = any(status == own and re.search(runner, line) for runner, own in _RUNNERS.items())
    return is_final and has_failure and means_failed_tests and not _HIDES_MORE.search(line)
