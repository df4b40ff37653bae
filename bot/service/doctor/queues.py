"""Checks that a repository's branch rules let its merge queue work."""

from contextlib import suppress

from bot.config.rules.jobs import with_needs
from bot.config.rules.schema import Rules
from bot.github import inspection
from bot.github.errors import Refused
from bot.model.pulls import Repo
from bot.model.queue.candidate_branches import PREFIX
from bot.policy.landing.merge_groups import unrequired
from bot.policy.queue.queueing import queue_jobs
from bot.service.doctor.finding import Finding
from bot.service.runtime.context import RepoContext
from bot.text.queue.outside import not_required

# A candidate is one unsigned commit that no check has seen, on a branch that is created and then deleted.
_FATAL = {"creation", "deletion", "merge_queue", "required_signatures"}
_HARMLESS = {"update", "non_fast_forward", "required_linear_history", "copilot_code_review"}


async def _candidate_branches(context: RepoContext, repo: Repo) -> list[Finding]:
    example, found = f"{PREFIX}{repo.default_branch}/{repo.default_commit[:12]}", []
    try:
        rulesets = await inspection.rulesets(context.client, repo.name, example)
    except Refused:
        return []  # The account's plan has no rulesets.
    remedy = f"Exclude {PREFIX}**/* from it, or let the App bypass it: {repo.url}/settings/rules."
    for ruleset in rulesets:
        if not ruleset.bypassed and (rules := sorted(set(ruleset.rules) - _HARMLESS)):
            stops = ruleset.bypassed is False and bool(_FATAL.intersection(rules))
            named = f"the ruleset {ruleset.name!r} ({', '.join(rules)})"
            said = f"{named} {'stops' if stops else 'may stop'} the branches on which outside systems test"
            found.append(Finding("branch-rules", repo.name, "problem" if stops else "warning", said, remedy))
    return found


async def _merge_button(context: RepoContext, repo: Repo, rules: Rules) -> list[Finding]:
    """Warn if a person can merge past the gates, the queue and a pause."""
    name, branch = rules.land.check, repo.default_branch
    # A refusal means that the account's plan has no branch rules.
    with suppress(Refused):
        in_force = await inspection.branch_rules(context.client, repo.name, branch)
        only_bypassers_merge = any("update" in types for types in in_force.values())
        if only_bypassers_merge or name in await inspection.required_checks(
            context.client, repo.name, branch
        ):
            return []
    said = f"{branch} does not require `land.check`, so the merge button skips the gates and the queue"
    first = f"Require `{name}`" if name else "Set `land.check` in the rules, and require that check"
    remedy = f"{first} on {branch}: {repo.url}/settings/rules."
    return [Finding("branch-rules", repo.name, "warning", said, remedy)]


async def branch_rules(context: RepoContext, repo: Repo, rules: Rules, has_githubs: bool) -> list[Finding]:
    """Check the default branch's queue. `has_githubs` says whether that is GitHub's own."""
    jobs, checks = queue_jobs(rules), rules.all_jobs
    if rules.land.via == "none":
        return []
    if has_githubs and rules.land.via != "mirror":
        required = await inspection.required_checks(context.client, repo.name, repo.default_branch)
        if not (missing := unrequired(rules, jobs, required)):
            return []
        remedy = f"Require those checks on {repo.default_branch}: {repo.url}/settings/rules."
        return [Finding("branch-rules", repo.name, "problem", not_required(missing), remedy)]
    is_pushed = rules.land.queue.checks or any(checks[job].is_external for job in with_needs(checks, jobs))
    found = await _candidate_branches(context, repo) if is_pushed else []
    return found + await _merge_button(context, repo, rules)
