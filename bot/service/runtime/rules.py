"""Finding a repository's rules: on its default branch, else its owner's default, else the preset."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import cachetools
import msgspec

from bot.config.rules.inheritance import NO_RULE_FILE, NeedsFile, RuleFiles, build_rules
from bot.config.rules.schema import RULE_FILE, Rules
from bot.config.server.modes import entry_for
from bot.github.errors import Gone, Refused
from bot.github.reader import Reader
from bot.model.digests import digest
from bot.model.problems import InvalidFile, Problem
from bot.model.pulls import Repo
from bot.service.runtime.context import RepoContext


@dataclass(frozen=True)
class Rulebook:
    """If `files` have problems, the rules in force are the last good ones."""

    rules: Rules
    files: RuleFiles
    files_in_force: RuleFiles
    problems: tuple[Problem, ...] = ()

    @cached_property
    def stored(self) -> str:
        return msgspec.json.encode(self.files).decode()

    @cached_property
    def meaning(self) -> str:
        """A digest of what this release makes of the files."""
        problems = tuple(problem.for_digest for problem in self.problems)
        return digest(self.rules.model_dump_json(exclude_defaults=True), problems)


# What came of each set of files, so that an ordinary pass needs no thread for its rules.
_OUTCOMES = cachetools.LRUCache[RuleFiles, Rulebook | str](256)


async def _others_file(visit: RepoContext, repo: Repo, reference: str) -> bytes | None:
    """Errors quote the file, so a private one is read only for its owner's private repositories."""
    cache, key = visit.service.others_files, (visit.known.installation, repo.private, reference)
    name, _, path = reference.partition(":")
    shared = repo.private and name.lower() == f"{repo.owner}/.github".lower()
    try:
        return cache[key]
    except KeyError:
        pass
    reader, content = Reader(visit.client, name, visit.app_id), None
    try:
        other = await reader.repo()
        if other.default_commit and (shared or not other.private):
            [content] = (await reader.blobs([f"{other.default_commit}:{path}"])).values()
    except (Gone, Refused):
        pass
    cache[key] = content
    return content


def _outcome(files: RuleFiles) -> Rulebook | str:
    """Or the reference of a file that they extend and lack. If they are broken, the preset stands in."""
    try:
        return Rulebook(build_rules(files), files, files)
    except NeedsFile as needed:
        return needed.reference
    except InvalidFile as invalid:
        return Rulebook(build_rules(NO_RULE_FILE), files, NO_RULE_FILE, invalid.problems)


async def _built(visit: RepoContext, repo: Repo, files: RuleFiles) -> Rulebook:
    while True:
        if (outcome := _OUTCOMES.get(files)) is None:
            outcome = _OUTCOMES[files] = await asyncio.to_thread(_outcome, files)
        if isinstance(outcome, Rulebook):
            return outcome
        files = files.with_file(outcome, await _others_file(visit, repo, outcome))


async def rules_at(visit: RepoContext, repo: Repo, commit: str) -> Rulebook:
    """The rules as a commit has them."""
    name, content = RULE_FILE, (await visit.files(commit, RULE_FILE))[RULE_FILE] if commit else None
    if content is None and repo.name.partition("/")[2] != ".github":
        name = f"{repo.owner}/.github:{RULE_FILE}"
        content = await _others_file(visit, repo, name)
    return await _built(visit, repo, NO_RULE_FILE if content is None else RuleFiles(name, content))


async def trial_rules(visit: RepoContext, repo: Repo) -> Rulebook | None:
    """The operator's local rule file, if there is one. Only the shadow follows it."""
    files = await asyncio.to_thread(entry_for(visit.service.config.modes, visit.known.name).rule_files)
    return await _built(visit, repo, files) if files else None


async def rules_in_force(visit: RepoContext, repo: Repo) -> Rulebook:
    book = await rules_at(visit, repo, repo.default_commit)
    if book.problems and visit.known.good_rules:
        good = msgspec.json.decode(visit.known.good_rules, type=RuleFiles)
        with suppress(InvalidFile):
            return Rulebook(build_rules(good, stored=True), book.files, good, book.problems)
    return book
