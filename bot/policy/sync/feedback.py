"""Shows the internal system's test report as a check. It is no gate, since it comes after the import."""

from bot.config.rules.schema import FEEDBACK_CHECK
from bot.model.plan import Check
from bot.model.snapshot import Snapshot
from bot.text import mirror


def checks(snapshot: Snapshot) -> list[Check]:
    if (report := snapshot.records.feedback) is None:
        return []
    (title, summary), url = mirror.feedback(report), report.url or None
    if report.state != "pending":
        return [Check(FEEDBACK_CHECK, "completed", report.state, title, summary, details_url=url)]
    running = Check(FEEDBACK_CHECK, "in_progress", None, title, summary, details_url=url)
    return [running] if snapshot.pull.state == "open" else []
