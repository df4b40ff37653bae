"""The wording of the rule file's check: its errors, and what a change to it would do."""

from collections.abc import Sequence

from bot.model.problems import Problem
from bot.model.snapshot import Impact, ProposedRules
from bot.text.escape import block, code
from bot.text.phrases import codes, count
from bot.text.scheduling import hours

VALID = ("The rule file is valid", "The default branch's rule file is valid.")


def problems(found: Sequence[Problem], proposed: bool) -> tuple[str, str]:
    where = "This change's" if proposed else "The default branch's"
    meaning = (
        "The rules in force are still the default branch's."
        if proposed
        else "Nothing is granted or landed until it is mended. A pull request that mends it is judged by the "
        "last good rules."
    )
    listing = block("\n".join(str(problem)[:300] for problem in found[:50]))
    return f"{where} rule file has {count(len(found), 'error')}", f"{listing}\n\n{meaning}"


def _changes(gained: Sequence[str], lost: Sequence[str]) -> str:
    parts = (f"{verb} {codes(names)}" for verb, names in (("gains", gained), ("loses", lost)) if names)
    return "; ".join(parts)


def _row(impact: Impact) -> str:
    readiness = {None: "", True: "becomes ready", False: "is no longer ready"}[impact.ready]
    if impact.uncertain:
        readiness += " (may change more: the new rules ask for facts not yet read)"
    labels = _changes(impact.labels_gained, impact.labels_lost)
    jobs = _changes(impact.jobs_gained, impact.jobs_lost)
    cost = f"{impact.chip_hours:+,g}" if impact.chip_hours else ""
    # The number is in code as well: a bare one would post a cross-reference on that pull request.
    pull = code(f"#{impact.number} {impact.title}", 70)
    return f"| {pull} | {labels} | {jobs} | {readiness.strip()} | {cost} |"


def impact_report(proposal: ProposedRules) -> tuple[str, str]:
    title = f"Valid; changes {len(proposal.impacts):,} of {count(proposal.compared, 'open pull request')}"
    lines = ["The new rules take effect when this lands on the default branch."]
    if proposal.compared < proposal.open_pulls:
        lines.append(f"Only the {proposal.compared:,} newest of {proposal.open_pulls:,} were compared.")
    if proposal.impacts:
        lines += ["", "| Pull request | Labels | Jobs | Landing | Chip-hours |", "|---|---|---|---|--:|"]
        lines += map(_row, proposal.impacts)
    if any(impact.chip_hours for impact in proposal.impacts):
        total = sum(impact.chip_hours for impact in proposal.impacts)
        change = f"{hours(abs(total))} {'less' if total < 0 else 'more'}"
        lines += ["", f"Testing each of them once may take {change}, counting every job until its timeout."]
    return title, "\n".join(lines)
