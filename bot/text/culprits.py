"""The wording of a hunt's finding, which the check, the comment and the notification share.

It names only commits of the repository itself, and quotes no commit's message and no test.
"""

from collections.abc import Iterable

from bot.model.culprits import BisectResult, Ending, HuntFinding, Outcome
from bot.text.escape import code
from bot.text.phrases import count, joined, plain, short
from bot.text.scheduling import hours

NO_LONGER_NEEDED = "The search for the culprit has ended."
_WHY_NOT: dict[Ending, str] = {
    "chance": "The failure comes and goes on one and the same commit, so the job is flaky.",
    "outside": "The last green commit now fails too, so the cause is outside the repository: a dependency, "
    "an image, a service or the machines.",
    "definition": "The job's definition has changed, and with the new one the last green commit fails too.",
    "skipped": "The commits that would tell cannot be built, or fail in another way.",
    "baseline": "The last green commit can no longer be built, or now fails in another way.",
    "unsure": "The runs did not agree well enough to blame one commit.",
    "machines": "Three runs in a row were refused, or lost their machines. The operator can see why.",
    "budget": "Another run would not fit in the budget, which all jobs that turned red on this commit share. "
    "A maintainer can raise `culprits.chip_hours`.",
    "history": "The last green commit is not among the red one's last 1,000 first parents, or the runs "
    "are no longer stored.",
    "side_effects": "The job, or one that it needs, has a secret or an identity, or runs elsewhere, so it "
    "might publish an old commit. If it cannot, a maintainer can give it `bisect: true`.",
    "mended": "The job passes again, so the search has stopped.",
    "stopped": "The operator or the rules stopped the search.",
}
_OUTCOMES: dict[Outcome, str] = {
    "pass": "passed",
    "fail": "failed",
    "skip": "could not be built",
    "unclear": "failed in another way",
    "void": "did not run",
}


def _tally(trials: Iterable[BisectResult], commit: str, outcome: Outcome) -> str:
    own: list[Outcome] = [
        one.outcome for one in trials if one.commit == commit and one.outcome in ("pass", "fail")
    ]
    return (
        f"{_OUTCOMES[outcome]} {own.count(outcome)} of {count(len(own), 'run')}" if own else "is the baseline"
    )


def _range(finding: HuntFinding) -> str:
    if not finding.suspects or finding.ending in ("chance", "outside", "mended"):
        return ""
    ends = code(f"{finding.passes[:12]}..{finding.fails[:12]}")
    return f"That leaves {count(finding.suspects, 'commit')}: {ends}."


def verdict(finding: HuntFinding) -> str:
    """Name the culprit with its evidence, or say why none was found and what range is left."""
    if finding.ending is None:
        return "Searching for the commit that caused this. The result will appear here."
    culprit = "The culprit of the newly failing tests" if finding.was_red else "The culprit"
    if finding.ending != "found":
        return f"{culprit} was not found. {_WHY_NOT[finding.ending]} {_range(finding)}".rstrip()
    source = f"from #{finding.pull}" if finding.pull else "which came with no pull request"
    return (
        f"{culprit} is {code(finding.fails[:12])}, {source}. "
        f"It {_tally(finding.trials, finding.fails, 'fail')}, and its parent {code(finding.passes[:12])} "
        f"{_tally(finding.trials, finding.passes, 'pass')}."
    )


def cost(finding: HuntFinding) -> str:
    if not (runs := sum(not trial.is_stored for trial in finding.trials)):
        return ""
    spent = f" and {hours(finding.chip_hours)} of {round(finding.budget, 2):g}" if finding.chip_hours else ""
    return f"The search took {count(runs, 'rehearsal' if finding.on_cpus else 'run')}{spent}."


def outcome(trial: BisectResult) -> str:
    return _OUTCOMES[trial.outcome] + (" earlier" if trial.is_stored else "")


def by_commit(finding: HuntFinding) -> dict[str, list[BisectResult]]:
    found: dict[str, list[BisectResult]] = {}
    for trial in finding.trials:
        found.setdefault(trial.commit, []).append(trial)
    return found


def _evidence(finding: HuntFinding) -> str:
    rows = [
        f"| {short(commit)} | {joined([*map(outcome, own)])} |" for commit, own in by_commit(finding).items()
    ]
    return "\n".join(["| Commit | Runs |", "|---|---|", *rows]) if cost(finding) else ""


def in_check(finding: HuntFinding | None) -> list[str]:
    return ["### Culprit", verdict(finding), cost(finding), _evidence(finding)] if finding else []


def comment(finding: HuntFinding, check: str, branch: str, page: str | None, can_revert: bool) -> str:
    """Write the comment on the culprit's pull request."""
    opening = f"This change made {'more tests of ' * finding.was_red}{code(check)} fail on {code(branch)}."
    opening += f" [See the failure]({page})." if page else ""
    if finding.is_reverting:
        remedy = "The rules ask for its revert, so that is being opened. It needs an approval to land."
    elif can_revert:
        remedy = "Someone with write access can comment `/revert` to undo it, or anyone can send a fix."
    else:
        remedy = "Please send a fix, or revert it."
    return "\n\n".join(filter(None, [opening, f"{verdict(finding)} {cost(finding)}", remedy]))


def revert_reason(check: str, branch: str) -> str:
    return f"It made {check} fail on {branch}."


def notice(finding: HuntFinding) -> str:
    return plain(f"{verdict(finding)} {cost(finding)}", 600)
