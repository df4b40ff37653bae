"""The wording of quarantines, in checks and notifications."""

from datetime import date

from bot.model.runs import RunResult
from bot.text.phrases import codes, count

NOT_EXPLAINED = (
    "A quarantine excuses that only if the last command is pytest, a Python test file or bazel test, "
    "and ran the tests to their end. Otherwise follow the test command with `|| [ $? = 1 ]`."
)
ENDED_SINCE = "The quarantine that excused these failures has ended."
SINCE_THE_RUN = {
    "begun": "The tests that failed have been put in quarantine since, so another run should pass.",
    "ended": "It had passed, but only through a quarantine that has since ended.",
}


def in_check(result: RunResult) -> list[str]:
    """List the notes for a check's summary. Those of a members-only job name no test."""
    parts = []
    if aside := result.quarantined:
        what = count(len(aside), "test") if result.log_is_private else codes(test.name for test in aside)
        parts.append(f"**In quarantine:** {what} failed, which does not count against this check.")
    if result.lapsed_tests:
        parts.append(
            f"**The quarantine has lapsed** for {codes(result.lapsed_tests)}, so failures count again."
        )
    if result.healthy_tests:
        parts.append(f"**Healthy again:** the quarantine of {codes(result.healthy_tests)} can be removed.")
    return parts


def lapsed(test: str, until: date) -> str:
    return f"The quarantine of {test} ended on {until}, so its failures count again. Remove it, or renew it."


def healthy(test: str, passes: int) -> str:
    return f"{test} has passed {passes} runs in a row in each of its jobs. Its quarantine can be removed."
