"""Builds the check on the rule file, for the default branch's file and one that a pull request proposes."""

from bot.config.rules.schema import RULE_FILE, RULES_CHECK
from bot.model.plan import Check
from bot.model.snapshot import Snapshot
from bot.model.turns import Cause
from bot.policy.findings import Findings, gate
from bot.text import gates
from bot.text import rules as text


def is_frozen(snapshot: Snapshot) -> bool:
    """Tell whether the rules are broken and this pull request does not mend them."""
    mends = snapshot.proposal is not None and not snapshot.proposal.problems
    return bool(snapshot.rule_problems) and not mends


def judge(snapshot: Snapshot) -> Findings:
    proposal = snapshot.proposal
    if problems := proposal.problems if proposal else snapshot.rule_problems:
        title, summary = text.problems(problems, proposed=proposal is not None)
        on_lines = tuple(problem for problem in problems if proposal and problem.place.file == RULE_FILE)
        words = gates.RULES_BROKEN if snapshot.rule_problems else gates.PROPOSAL_BROKEN
        cause = Cause.RULES_BROKEN if snapshot.rule_problems else Cause.PROPOSAL_BROKEN
        check = Check(RULES_CHECK, "completed", "failure", title, summary, on_lines[:50])
        return Findings([gate("rules", cause, words, problems[0].place)], [check])
    if proposal or any(check.ours and check.name == RULES_CHECK for check in snapshot.pull.checks):
        title, summary = text.impact_report(proposal) if proposal else text.VALID
        return Findings(checks=[Check(RULES_CHECK, "completed", "success", title, summary)])
    return Findings()
