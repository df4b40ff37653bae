"""Reading a pull request from GitHub for `pullwright plan`. Nothing is written."""

from bot.service.pulls.offline import Case
from bot.service.pulls.snapshot import evaluate
from bot.service.runtime.context import Service
from bot.service.shadow import observe as shadow
from bot.service.shadow import store as shadow_store
from bot.store import repos
from bot.store.repos import KnownRepo


async def read_case(service: Service, name: str, number: int) -> Case:
    """Read the snapshot and the rules from which the server would decide, in shadow mode too."""
    installation = await service.app.installation_of(name)
    repo = await (await service.visit(KnownRepo(0, name, installation, service.now()))).reader.repo()
    known = await service.db.run(repos.find, repo.id) or KnownRepo(
        repo.id, repo.name, installation, service.now()
    )
    visit = await service.visit(known, copy_timelines=False)
    seen = await evaluate(visit, number)
    if (since := seen.standing.shadow_since) and seen.snapshot.pull.state == "open":
        last, memory = await service.db.run(shadow_store.find, known.id, number)
        cast = await shadow.simulate(visit, seen, since, memory if last else None)
        return Case(cast.snapshot, cast.book.files_in_force)
    return Case(seen.snapshot, seen.book.files_in_force)
