"""Decides how a pull request's checks end on a commit that is no longer its head."""

from collections.abc import Iterable, Iterator, Sequence

from bot.config.rules.schema import IMPORT_CHECK, Rules
from bot.model.plan import Check
from bot.model.pulls import ReportedCheck
from bot.model.records import ON_THE_BRANCH
from bot.model.runs import Run
from bot.model.snapshot import Snapshot
from bot.model.writes import PutCheck
from bot.policy import features
from bot.policy.checks.passes import written_for
from bot.policy.difference import check_writes
from bot.policy.runs.jobs import run_check
from bot.text import gates


def _left_over(snapshot: Snapshot, commit: str, reported: Iterable[ReportedCheck]) -> Iterator[Check]:
    """Yield an ending for each check that still waits. Of two for one name, the later one counts."""
    pull, records = snapshot.pull, snapshot.records
    # An unfinished run's check is closed later, with that run's result.
    running = {run.check_name for run in records.runs if run.request.commit == commit and run.state != "done"}
    ours = [one for one in reported if written_for(one) == pull.number and one.name not in running]
    for one in ours:
        if one.status != "completed":
            yield Check(one.name, "completed", "cancelled", gates.REPLACED, gates.superseded(pull.head))
    if any(one.name == IMPORT_CHECK and one.conclusion != "success" for one in ours):
        for landing in records.landings:
            if landing.commit == commit and landing.state in ON_THE_BRANCH:
                yield Check(
                    IMPORT_CHECK, "completed", "success", gates.IMPORTED, gates.earlier_landing(landing)
                )


def closing_writes(
    snapshot: Snapshot,
    rules: Rules,
    commit: str,
    reported: Sequence[ReportedCheck],
    ended: Iterable[Run],
    close_all: bool,
) -> list[PutCheck]:
    """Return the writes that close the unfinished checks on a former head.

    The check of each run in `ended` gets that run's result. With `close_all`, the pull request's other
    checks are closed too, if their feature is live.
    """
    checks = {
        check.name: check
        for check in (_left_over(snapshot, commit, reported) if close_all else ())
        if features.of_check(rules, check.name) not in snapshot.dormant
    }
    unfinished = {one.name for one in reported if one.ours and one.status != "completed"}
    checks |= {
        run.check_name: run_check(run, snapshot.public_url) for run in ended if run.check_name in unfinished
    }
    return list(check_writes(list(checks.values()), snapshot.pull.number, commit, reported))
