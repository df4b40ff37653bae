"""How long the dashboard's pages take with a long queue: `python -m benchmarks.dashboard`."""

import asyncio
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlalchemy import Connection

from bot.demo.github import LocalGitHub
from bot.model.plan import Gate
from bot.model.progress import OPEN_STAGES, Progress, Reasons
from bot.store.tables import progress, progress_people
from tests.support.browser import fetch, visiting
from tests.support.stage import Clock, Stage

REPOS, OPEN, CLOSED, ROUNDS = 50, 10_000, 100_000, 21
PATHS = ("/", "/queue", "/queue?page=200", "/queue?waiting_for=reviewer-7", "/repos/acme/library")


def _fill(connection: Connection, repo_ids: list[int]) -> None:
    """Half of all pull requests are in the first repository."""
    now = datetime.now(UTC)
    reasons = Reasons("a" * 40, "main", now, (Gate("review", "waiting", "0 of 1 approvals"),) * 5)
    rows, people = [], []
    for pull in range(1, OPEN + CLOSED + 1):
        repo_id, person = repo_ids[pull // 2 % REPOS if pull % 2 else 0], f"reviewer-{pull % 100}"
        stage = OPEN_STAGES[pull % 7] if pull <= OPEN else "merged"
        line = Progress(
            repo_id, pull, "Change things", "outsider", stage, now - timedelta(0, pull), (person,), ""
        )
        rows.append(vars(line) | {"reasons": reasons})
        if pull <= OPEN:
            people.append({"repo_id": repo_id, "pull": pull, "part": "awaited", "person": person})
    connection.execute(progress.insert(), rows)
    connection.execute(progress_people.insert(), people)


async def measure(folder: Path) -> None:
    async with LocalGitHub(folder / "github", clock := Clock()) as github:
        stage = Stage(github, clock, folder)
        others = [await github.add_repo(f"acme/other-{index}") for index in range(1, REPOS)]
        await stage.set_up()
        try:
            await stage.service.db.run(_fill, [repo.id for repo in (stage.repo, *others)])
            async with visiting(stage) as client:
                for path in PATHS:
                    times = []
                    for _ in range(ROUNDS):
                        started = time.perf_counter()
                        assert "Change things" in (await fetch(client, stage.url + path)).page
                        times.append(time.perf_counter() - started)
                    print(f"{path:32} median {statistics.median(times) * 1000:.0f} ms")
        finally:
            await stage.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(Path(scratch)))
