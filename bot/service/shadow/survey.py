"""Reads what a preview must know of a whole repository, so that the terminal needs only the database."""

import asyncio
from collections.abc import Collection
from dataclasses import replace

from sqlalchemy import Connection

from bot.config.mirror.schema import load_mirror
from bot.config.rules.consistency import label_owners
from bot.config.server import permissions
from bot.model.branch import BRANCH_NUMBER
from bot.model.modes import Feature, RepoSurvey
from bot.model.problems import InvalidFile
from bot.model.pulls import Repo
from bot.service.checks.pacing import make_due_paced
from bot.service.controls import mode_store
from bot.service.runtime.context import RepoContext
from bot.service.runtime.rules import Rulebook
from bot.service.shadow import store as shadow_store
from bot.service.sync.lookup import is_address_of


async def _app_pushes(context: RepoContext, repo: Repo) -> bool:
    """Whether the repository has a mirror that pushes to it with the App's token."""
    if (file := context.config.mirror_file(repo.name)) is None:
        return False
    try:
        mirror = await asyncio.to_thread(load_mirror, file)
    except InvalidFile:
        return False
    return mirror.source_of_truth == "internal" and is_address_of(mirror.public.url, repo)


async def _lacking(
    context: RepoContext, repo: Repo, rulebook: Rulebook, features: Collection[Feature]
) -> dict[Feature, tuple[str, ...]]:
    """Find the permissions that each feature would lack if it were live under these rules."""
    granted = await context.app.permissions(context.known.installation)
    used = permissions.features_used(rulebook.rules)
    if "mirror" in features and await _app_pushes(context, repo):
        used.append("mirror")
    # Most pull requests change no workflow, so that permission can wait until one does.
    extras = set(permissions.extras_used(rulebook.rules, repo.private)) - {"workflow changes"}
    found = {}
    for feature in (one for one in features if one in used):
        levels = permissions.wanted(permissions.with_extras({feature: "live"}, extras)).levels
        lacks = [
            f"{name}:{level}"
            for name, level in levels.items()
            if not permissions.allows(granted, name, level)
        ]
        if lacks:
            found[feature] = tuple(lacks)
    return found


async def take(context: RepoContext, repo: Repo, rulebook: Rulebook, swept_rules: str) -> None:
    """Survey a repository that has features in shadow. Call it once a sweep has queued the whole backlog."""
    if not (features := (await context.db.run(mode_store.find, repo.id)).features("shadow")):
        return
    existing = {name.lower() for name in await context.reader.label_names()}
    named = {name.lower() for name in (*rulebook.rules.labels, *dict(label_owners(rulebook.rules)))}
    lacking = await _lacking(context, repo, rulebook, features)
    mirror_file = str(context.config.mirror_file(repo.name) or "")
    survey = RepoSurvey(swept_rules, rulebook.identity, tuple(sorted(named - existing)), lacking, mirror_file)

    def store(connection: Connection) -> None:
        if (stored := mode_store.lock(connection, repo.id)).features("shadow") == features:
            mode_store.put(connection, repo.id, replace(stored, survey=survey))
        seen, (queued, _) = (
            shadow_store.newest(connection, repo.id, True),
            shadow_store.awaited(connection, repo.id),
        )
        outdated = {one.number for one in seen if one.rules != survey.rules} - queued - {BRANCH_NUMBER}
        make_due_paced(connection, repo.id, outdated)

    await context.db.run(store)
