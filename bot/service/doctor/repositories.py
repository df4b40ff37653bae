"""The checks on each installation: its repositories' rules, and what those need the App to be allowed."""

import asyncio
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from bot.config.mirror.schema import MirrorConfig
from bot.config.rules.codeowners import LOCATIONS
from bot.config.rules.inheritance import NO_RULE_FILE, build_rules
from bot.config.rules.schema import Rules
from bot.config.server import permissions
from bot.config.server.schema import ServerConfig
from bot.github import inspection
from bot.github.errors import GitHubError, Refused
from bot.jobs.inputs.placement import assign
from bot.jobs.request import Unrunnable
from bot.model.apps import AppProfile, Installation
from bot.model.modes import FEATURES, Feature, Mode
from bot.model.pulls import Repo
from bot.service.app.service import Service
from bot.service.doctor import app as app_checks
from bot.service.doctor import mirrors, queues
from bot.service.doctor.finding import Finding
from bot.service.doctor.outsiders import AgreementUse
from bot.service.runtime import rules
from bot.service.runtime.context import RepoContext
from bot.service.sync.lookup import is_address_of
from bot.store.repos import KnownRepo

_AT_ONCE = 8


def _undefined(rules: Rules, config: ServerConfig, repo: str, modes: Mapping[Feature, Mode]) -> Iterator[str]:
    """Yield what the rules name but the server file does not give this repository."""
    agreement = rules.cla.agreement
    if agreement and modes["cla"] != "off" and not config.allows_agreement(agreement, repo):
        yield f"the agreement `{agreement}`"
    if rules.land.via == "mirror" and modes["landing"] != "off" and not config.mirror_file(repo):
        yield "a mirror"
    for name, job in rules.all_jobs.items() if modes["jobs"] != "off" else ():
        try:
            if not job.is_external:
                assign(config, repo, job, trusted=True)
        except Unrunnable as error:
            yield f"a way to run `{name}` ({error})"


def _switched_off(rules: Rules, config: ServerConfig, repo: str) -> Iterator[Finding]:
    """Find the features that the rules ask for, beyond the defaults, and that the operator has turned off."""
    defaults = build_rules(NO_RULE_FILE)
    unasked = set(permissions.features_used(defaults))
    if rules.size.model_dump(warnings=False) != defaults.size.model_dump(warnings=False):
        unasked.discard("size")
    asked = [one for one in permissions.features_used(rules) if one not in unasked]
    if off := ", ".join(f"`{one}`" for one in asked if config.mode(repo, one) == "off"):
        remedy = f"Turn on {off} in PULLWRIGHT_FEATURES or the server file's `modes`, or remove those rules."
        yield Finding("rules", repo, "problem", f"those for {off} do nothing, as that is off here", remedy)


def _judge_rules(
    rulebook: rules.Rulebook, config: ServerConfig, repo: str, modes: Mapping[Feature, Mode]
) -> Finding:
    if rulebook.problems:
        said = "; ".join(map(str, rulebook.problems[:3])) + ("; and more" if rulebook.problems[3:] else "")
        remedy = (
            "Mend it; in a checkout, `pullwright check` lists every mistake. "
            "Till then the last good rules apply."
        )
        return Finding("rules", repo, "problem", said, remedy)
    if lacking := list(_undefined(rulebook.rules, config, repo, modes)):
        said = f"they need {' and '.join(lacking[:3])}, which the server file does not give them"
        return Finding("rules", repo, "problem", said, "Add that to the server file, or change the rules.")
    said = (
        "there is no rule file, so the defaults apply"
        if rulebook.files == NO_RULE_FILE
        else f"{rulebook.files.name} is valid"
    )
    return Finding("rules", repo, "ok", said)


@dataclass
class Survey:
    """Checks the installations' repositories: those in `only`, in lower case, or all if it is empty."""

    service: Service
    app: AppProfile
    mirror_files: Mapping[str, MirrorConfig]
    only: Collection[str]
    seen: set[str] = field(default_factory=set)
    """The repositories that the App is installed on."""
    mirrors_seen: dict[str, bool] = field(default_factory=dict)
    """Those whose public side has been tried, and whether each uses Git LFS."""
    agreements: dict[str, AgreementUse] = field(default_factory=dict)
    """Those that rules ask for."""
    complete: bool = True
    _turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_AT_ONCE))

    @property
    def notified(self) -> set[str]:
        """The repositories that have an issue for notifications."""
        issues = (destination.issue for destination in self.service.config.notifications.values())
        return {issue.partition("#")[0].lower() for issue in issues if issue}

    async def _extras(self, context: RepoContext, repo: Repo, rules: Rules) -> set[str]:
        extras = set(permissions.extras_used(rules, repo.private))
        if (rules.review.code_owners or rules.review.request_owners) and repo.default_commit:
            files = await context.files(repo.default_commit, *LOCATIONS)
            if permissions.owners_name_team(next(filter(None, files.values()), b"")):
                extras.add("teams")
        if rules.cla.is_on or rules.jobs or rules.land.check or rules.land.queue.checks:
            try:
                in_force = await inspection.branch_rules(context.client, repo.name, repo.default_branch)
            except Refused:
                in_force = {}  # A plan without rulesets has no merge queue either.
            if any("merge_queue" in types for types in in_force.values()):
                extras.add("merge queue")
        return extras

    async def _mirror(
        self, context: RepoContext, repo: Repo, config: MirrorConfig, mode: Mode
    ) -> tuple[bool, list[Finding]]:
        """Check a repository's mirror. Also returns whether it is the App that pushes to the public side."""
        own, pushes = (
            is_address_of(config.public.url, repo),
            mode == "live" and config.source_of_truth == "internal",
        )
        token = await self.service.app.token(context.known.installation) if own else None
        file = self.service.config.mirror_file(repo.name)
        has_lfs = self.mirrors_seen[repo.name.lower()] = await mirrors.uses_lfs(context, repo.default_commit)
        found = [
            await asyncio.to_thread(
                mirrors.side, repo.name, file, config, "public", pushes, token, has_lfs=has_lfs
            )
        ]
        if config.export_to == "pull_request":
            # The App pushes only the pull request's branch, so it has to bypass no rule.
            return pushes and own, found
        if pushes and own:
            matched = await asyncio.to_thread(mirrors.matched_branches, config, token)
            for branch in (*config.public_branches, *matched):
                found += await mirrors.branch_rules(context, repo.url, branch)
        elif pushes:
            said = "the mirror pushes with its own credentials, whose rights are not known here"
            remedy = (
                f"Set `public.url` to {repo.url}.git, so that the App pushes, or check those rights by hand."
            )
            found.append(Finding("branch-rules", repo.name, "warning", said, remedy))
        return pushes and own, found

    async def _repository(self, known: KnownRepo, wanted: permissions.WantedPermissions) -> list[Finding]:
        config, name = self.service.config, known.name
        modes = {feature: config.mode(name, feature) for feature in FEATURES}
        if set(modes.values()) == {"off"}:
            return [Finding("rules", name, "ok", "the bot is off here")]
        # These are needed whatever the rules turn out to say.
        wanted.add(permissions.wanted({feature: modes[feature] for feature in ("commands", "status")}))
        wanted.add(permissions.wanted({permissions.ALWAYS: "shadow"}))
        found: list[Finding] = []
        try:
            async with self._turns:
                context = await self.service.contexts.open(known)
                repo = await context.reader.repo()
                rulebook = await rules.rules_at(context, repo, repo.default_commit)
                rulebooks = [(rulebook, modes)]
                if shadow_rules := await rules.trial_rules(context, repo):
                    rulebooks = [
                        (one, {feature: mode if mode == kept else "off" for feature, mode in modes.items()})
                        for one, kept in ((rulebook, "live"), (shadow_rules, "shadow"))
                    ]
                if not rulebook.problems:
                    found += _switched_off(rulebook.rules, config, name)
                for one, its_modes in rulebooks:
                    found.append(_judge_rules(one, config, name, its_modes))
                    asked = one.rules.cla.agreement
                    if asked and its_modes["cla"] != "off" and config.allows_agreement(asked, name):
                        use = self.agreements.setdefault(asked, AgreementUse())
                        use.in_public |= not repo.private
                        use.command_is_open &= bool({"anyone", "author"} & set(one.rules.who_may("cla")))
                    used = {feature: its_modes[feature] for feature in permissions.features_used(one.rules)}
                    extras = await self._extras(context, repo, one.rules)
                    if its_modes["landing"] != "off":
                        found += await queues.branch_rules(context, repo, one.rules, "merge queue" in extras)
                    wanted.add(permissions.wanted(permissions.with_extras(used, extras)))
                if (mirror := self.mirror_files.get(name.lower())) and modes["mirror"] != "off":
                    app_pushes, more = await self._mirror(context, repo, mirror, modes["mirror"])
                    wanted.add(permissions.wanted({"mirror": "live" if app_pushes else "shadow"}))
                    found += more
        except GitHubError as error:
            said = f"they cannot be read, so what they need is not known: {error}"
            found.append(
                Finding("rules", name, "unknown", said, "Mend what else is found, and run this again.")
            )
        return found

    async def installation(self, installation: Installation) -> list[Finding]:
        account = installation.allowance.account
        if self.only and not any(name.partition("/")[0] == account.lower() for name in self.only):
            return []
        if installation.suspended:
            self.complete = False
            remedy = f"Unsuspend it at {installation.url}."
            return [Finding("installation", account, "problem", "it is suspended", remedy)]
        try:
            repos = await self.service.app.repositories(installation.id)
        except GitHubError as error:
            self.complete = False
            return [Finding("installation", account, "unknown", str(error), app_checks.TRY_AGAIN)]
        self.seen.update(name.lower() for name in repos.values())
        if not repos:
            remedy = f"Choose some at {installation.url}."
            return [Finding("installation", account, "warning", "it covers no repository", remedy)]
        notified = any(name.lower() in self.notified for name in repos.values())
        wanted = permissions.wanted({"issue notifications": "live"} if notified else {})
        if any(str(admin).startswith(f"{account.lower()}/") for admin in self.service.config.admins):
            wanted.add(permissions.wanted({"teams": "shadow"}))
        known = [
            KnownRepo(number, name, installation.id, self.service.now())
            for number, name in repos.items()
            if not self.only or name.lower() in self.only
        ]
        found = [
            one
            for some in await asyncio.gather(*(self._repository(repo, wanted) for repo in known))
            for one in some
        ]
        allowed = app_checks.allowed(self.app, installation, wanted, self.service.settings.web_url)
        # What is needed is only known in full once all rules could be read.
        unread = any(one.check == "rules" and one.status != "ok" for one in found)
        return [*found, *(one for one in allowed if one.status != "ok" or (known and not unread))]
