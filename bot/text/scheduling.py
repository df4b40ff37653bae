"""The wording of waits, budgets, reused passes and flaky tests."""

from bot.model.runs import RunResult
from bot.model.scheduling import BudgetLimit, Precedent, Wait, band
from bot.text.escape import code
from bot.text.phrases import codes, moment

REASONS = {
    "slots": "its pool is running all the jobs that it may",
    "chips": "too few chips are free",
    "behind": "the free chips are kept for a larger slice that is ahead",
    "budget_in_use": "the rest of the budget is set aside for runs under way",
    "budget_spent": "the budget is spent",
    "over_budget": "it needs more than the whole budget",
    "paused": "the operator has paused it",
    "not_live": "jobs are not live for its repository",
    "kueue": "Kueue has not admitted it to the cluster",
}


def hours(chip_hours: float) -> str:
    figure = f"{chip_hours:,.2f}".rstrip("0").rstrip(".")
    return f"{figure} chip-hour{'' if figure == '1' else 's'}"


def _whose(allowance: BudgetLimit) -> str:
    return "the author's" if allowance.each == "author" else "the repository's"


def about_budget(wait: Wait) -> str:
    """Say in plain text how a budget delays or refuses a run."""
    allowance = wait.allowance
    assert allowance
    budget = f"{_whose(allowance)} budget of {hours(allowance.chip_hours)} a {allowance.per}"
    needs = f"The job may take {hours(allowance.needed)}"
    if wait.reason == "over_budget":
        return f"{needs}, more than all of {budget}. Shorten its timeout, or ask the operator."
    if wait.reason == "budget_in_use":
        return f"{needs}, and the rest of {budget} is set aside for runs under way."
    return f"{needs}, more than is left of {budget}. That renews at {moment(allowance.renews_at)}."


def exactly(wait: Wait) -> str:
    """Say in plain text why a run waits, with exact figures. For pages, where a change costs no write."""
    if wait.reason == "kueue":
        return f"{REASONS['kueue']}: {wait.detail}"
    if wait.reason in ("paused", "not_live"):
        return wait.pause or f"{REASONS[wait.reason].capitalize()}."
    return about_budget(wait) if wait.allowance else f"Position {wait.position}: {REASONS[wait.reason]}."


def waiting(wait: Wait, accelerator: str) -> tuple[str, str]:
    """A queued check's title, and a paragraph for its summary."""
    if wait.pause:
        return "Paused by the operator", f"{code(wait.pause, 600)}\n\nIt starts by itself once that ends."
    if wait.reason == "kueue":
        why = f" It says: {code(wait.detail, 600)}" if wait.detail else ""
        return f"Queued for {accelerator}: waiting for Kueue", f"{REASONS['kueue']} yet.{why}"
    if wait.allowance:
        ways = "It will start by itself. The operator can let it through sooner."
        return f"Waiting for {_whose(wait.allowance)} chip-hour budget", f"{about_budget(wait)} {ways}"
    low, high = band(wait.position or 1)
    position = f"position {low}" if low == high else f"position {low} to {high}"
    reason = REASONS[wait.reason]
    if low > 1 and wait.reason != "slots":
        reason = f"{REASONS['chips']}, or they are kept for a run that is ahead"
    return (
        f"Queued for {accelerator}: {position}",
        f"It is at {position} in line, and {reason}. Authors take turns, so that can change.",
    )


def tags(result: RunResult) -> list[str]:
    """List the short notes that go in a check's title."""
    flags = {"reused": result.reused, "flaky": result.flaky, "the base fails too": result.fails_on_base}
    notes = [words for words, precedent in flags.items() if precedent]
    return [*notes, "retried"] if result.retries else notes


def _earlier(precedent: Precedent) -> str:
    return f"run {code(precedent.run_id)} at commit {code(precedent.commit[:12])}"


def remarks(result: RunResult, again: str) -> list[str]:
    """List the notes for a check's summary. `again` says how to have the job run afresh."""
    parts = []
    if reused := result.reused:
        parts.append(
            f"**Nothing ran for this commit.** The pass of {_earlier(reused)}, "
            f"from {moment(reused.ended_at)}, is reused: "
            f"the tested tree, the job, its image and its inputs are identical. {again}"
        )
    if flaky := result.flaky:
        what = codes(flaky.tests) if flaky.tests else "this job"
        parts.append(f"**Flaky:** {what} both failed and passed on this very tree; see {_earlier(flaky)}.")
    if base := result.fails_on_base:
        what = codes(base.tests) if base.tests else "this job"
        parts.append(f"**The base branch fails too:** {what} failed there, in {_earlier(base)}.")
    if (flaky or base) and result.conclusion != "success":
        parts.append("The change may not be at fault, but the check stays failed until the job passes.")
    return parts
