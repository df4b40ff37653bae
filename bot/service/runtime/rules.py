"""Finds a repository's rules: on its default branch, else its owner's default, else the preset."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import cachetools
import msgspec

from bot.config.rules.inheritance import NO_RULE_FILE, NeedsFile, RuleFiles, build_rules
from bot.config.rules.schema import RULE_FILE, Rules
from bot.config.server.modes import entry_for
from bot.model.digests import digest
from bot.model.problems import InvalidFile, Problem
from bot.model.pulls import Repo
from bot.service.runtime.context import RepoContext


@dataclass(frozen=True)
class Rulebook:
    """A repository's rules, with the files that they came from.

    If `files` have problems, the rules in force are the last good ones.
    """

    rules: Rules
    files: RuleFiles
    files_in_force: RuleFiles
    problems: tuple[Problem, ...] = ()

    @cached_property
    def stored(self) -> str:
        return msgspec.json.encode(self.files).decode()

    @cached_property
    def meaning(self) -> str:
        """A digest of the rules and problems that this release reads from the files."""
        problems = tuple(problem.for_digest for problem in self.problems)
        return digest(self.rules.model_dump_json(exclude_defaults=True), problems)

    @cached_property
    def identity(self) -> str:
        """A digest that changes whenever the files or their meaning do."""
        return digest(self.files.digest, self.meaning)


# What came of each set of files, so that an ordinary reconcile needs no thread for its rules.
_OUTCOMES = cachetools.LRUCache[RuleFiles, Rulebook | str](256)


async def _others_file(context: RepoContext, repo: Repo, reference: str) -> bytes | None:
    return await context.others_files.read(context.client, context.known.installation, repo, reference)


def _outcome(files: RuleFiles) -> Rulebook | str:
    """Build the rules, or return the reference of an extended file that must be read first.

    If the files are invalid, the preset is used.
    """
    try:
        return Rulebook(build_rules(files), files, files)
    except NeedsFile as needed:
        return needed.reference
    except InvalidFile as invalid:
        return Rulebook(build_rules(NO_RULE_FILE), files, NO_RULE_FILE, invalid.problems)


async def _built(context: RepoContext, repo: Repo, files: RuleFiles) -> Rulebook:
    while True:
        if (outcome := _OUTCOMES.get(files)) is None:
            outcome = _OUTCOMES[files] = await asyncio.to_thread(_outcome, files)
        if isinstance(outcome, Rulebook):
            return outcome
        files = files.with_file(outcome, await _others_file(context, repo, outcome))


async def rules_at(context: RepoContext, repo: Repo, commit: str) -> Rulebook:
    """Read the rules at a commit."""
    name, content = RULE_FILE, (await context.files(commit, RULE_FILE))[RULE_FILE] if commit else None
    if content is None and repo.name.partition("/")[2] != ".github":
        name = f"{repo.owner}/.github:{RULE_FILE}"
        content = await _others_file(context, repo, name)
    return await _built(context, repo, NO_RULE_FILE if content is None else RuleFiles(name, content))


async def trial_rules(context: RepoContext, repo: Repo) -> Rulebook | None:
    """Read the operator's local rule file, if there is one. Only shadow mode uses it."""
    files = await asyncio.to_thread(entry_for(context.config.modes, context.known.name).rule_files)
    return await _built(context, repo, files) if files else None


async def rules_in_force(context: RepoContext, repo: Repo) -> Rulebook:
    """Read the default branch's rules. If they are invalid, use the last valid ones."""
    rulebook = await rules_at(context, repo, repo.default_commit)
    if rulebook.problems and context.known.good_rules:
        good = msgspec.json.decode(context.known.good_rules, type=RuleFiles)
        with suppress(InvalidFile):
            return Rulebook(build_rules(good, stored=True), rulebook.files, good, rulebook.problems)
    return rulebook
