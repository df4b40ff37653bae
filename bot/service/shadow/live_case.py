"""Reads a pull request from GitHub for `pullwright plan`. Nothing is written."""

from bot.github.app import App
from bot.service.pulls.offline import Case
from bot.service.pulls.snapshot import SnapshotSources, evaluate
from bot.service.runtime.context import Clock, RepoContexts
from bot.service.shadow import observe as shadow
from bot.service.shadow import store as shadow_store
from bot.store import repos
from bot.store.database import Database
from bot.store.repos import KnownRepo


async def read_case(
    db: Database,
    app: App,
    contexts: RepoContexts,
    sources: SnapshotSources,
    clock: Clock,
    name: str,
    number: int,
) -> Case:
    """Read the snapshot and the rules from which the server would decide, in shadow mode too."""
    installation = await app.installation_of(name)
    repo = await (await contexts.open(KnownRepo(0, name, installation, clock()))).reader.repo()
    known = await db.run(repos.find, repo.id) or KnownRepo(repo.id, repo.name, installation, clock())
    context = await contexts.open(known, copy_timelines=False)
    seen = await evaluate(context, sources, number)
    if (since := seen.modes.shadow_since) and seen.snapshot.pull.state == "open":
        last, memory = await db.run(shadow_store.find, known.id, number)
        cast = await shadow.simulate(context, sources.memberships, seen, since, memory if last else None)
        return Case(cast.snapshot, cast.rulebook.files_in_force)
    return Case(seen.snapshot, seen.rulebook.files_in_force)
