"""Picks the checks and statuses that count on a commit, out of all that were ever reported there."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass

from bot.github.paging import Json
from bot.model.pulls import CheckStatus, ReportedCheck

_STATUSES: dict[str, CheckStatus] = {"COMPLETED": "completed", "IN_PROGRESS": "in_progress"}
_OUR_EXTERNAL_ID = re.compile(r"\d+:")


@dataclass(frozen=True)
class _Report:
    check: ReportedCheck
    source: tuple[str, ...]
    """Who reported it. Among the reports of one name and one source, only the newest counts."""
    workflow: str = ""
    """The workflow that it belongs to. Empty if there is none, or if GitHub does not show it."""
    run_number: int = 0


def may_be_ours(node: Json) -> bool:
    """Tell whether a check whose App is hidden looks like one of ours. Any App could make one that does."""
    hidden = node["__typename"] == "CheckRun" and not node["checkSuite"]["app"]
    return hidden and bool(_OUR_EXTERNAL_ID.match(node["externalId"] or ""))


def _status(node: Json) -> _Report:
    creator = node["creator"] or {}
    slug = creator["login"].lower().removesuffix("[bot]") if creator.get("__typename") == "Bot" else ""
    if node["state"] in ("PENDING", "EXPECTED"):
        return _Report(ReportedCheck(node["context"], "in_progress", app=slug), ("status", slug))
    return _Report(ReportedCheck(node["context"], "completed", node["state"].lower(), slug), ("status", slug))


def _check_run(node: Json, own_app: int, own_suites: Container[str]) -> _Report:
    suite = node["checkSuite"]
    app = suite["app"] or {}
    check = ReportedCheck(
        name=node["name"],
        status=_STATUSES.get(node["status"], "queued"),
        conclusion=node["conclusion"] and node["conclusion"].lower(),
        app=app.get("slug", "").lower(),
        ours=app.get("databaseId") == own_app or suite["id"] in own_suites,
        id=node["databaseId"],
        external_id=node["externalId"] or "",
    )
    if check.ours:
        return _Report(check, ("pull request", check.external_id.partition(":")[0]))
    if not (run := suite.get("workflowRun")):
        return _Report(check, ("suite", suite["id"]))
    # A workflow's runs for a push and for a pull request test different trees, so both must pass.
    workflow = run["workflow"]["id"]
    return _Report(check, ("workflow", workflow, run["event"]), workflow, run["runNumber"])


def current(listed: Iterable[Json], own_app: int, own_suites: Container[str] = ()) -> list[ReportedCheck]:
    """Return the newest report of each name from each source, oldest first.

    A source is a workflow, since each of its runs has a new suite. Where GitHub shows no workflow it is the
    suite, so that one workflow's success never hides another's failure. For our own checks it is the pull
    request.
    """
    reports = [
        _status(node) if node["__typename"] == "StatusContext" else _check_run(node, own_app, own_suites)
        for node in listed
    ]
    reports.sort(key=lambda report: (report.run_number, report.check.id))
    newest = {(report.source, report.check.name): report for report in reports}
    kept = sorted(newest.values(), key=lambda report: report.check.id)
    last = {(report.check.app, report.check.name, report.workflow): report.check for report in kept}

    def is_superseded(report: _Report) -> bool:
        """Tell whether a check was cancelled for a later run of the same job, as far as GitHub shows."""
        check = report.check
        has_later = bool(check.app) and last[check.app, check.name, report.workflow] is not check
        return check.conclusion == "cancelled" and has_later and not check.ours

    return [report.check for report in kept if not is_superseded(report)]
