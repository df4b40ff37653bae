"""A conflict with the base is noticed although GitHub announces none, and is at first unsure of it."""

import pytest
from sqlalchemy import select

from bot.service.reconcile.sweep import conflict_delay
from bot.store.tables import work

RULES = "review: {approvals: 1, conflict_label: needs-rebase}\nland: {via: merge}"


async def sweep_when_due(stage):
    """Bring forward the sweep that the bot has planned."""
    await stage.settle()
    planned = select(work.c.repo_id).where(work.c.kind == "sweep", work.c.repo_id == stage.repo.id)
    assert await stage.service.db.run(lambda connection: connection.scalar(planned))
    await stage.look_again()


async def test_a_push_to_the_base_makes_it_the_authors_turn_until_the_conflict_is_gone(stage):
    await stage.set_up(RULES)
    number = await stage.open({"shared.py": "theirs\n", "other.py": "fine\n"})
    assert "Welcome" in await stage.status(number)
    await stage.wait()
    await stage.look_again()

    stage.github.faults.unknown_mergeable = True
    await stage.maintainer.push(stage.repo, "main", {"shared.py": "ours\n"})
    await sweep_when_due(stage)
    assert "needs-rebase" not in await stage.labels(number)
    stage.github.faults.unknown_mergeable = False
    await sweep_when_due(stage)
    assert "needs-rebase" in await stage.labels(number)
    assert "This conflicts with `main` in `shared.py`. The author merges" in await stage.status(number)

    stage.github.faults.unknown_mergeable = True
    await stage.approve(number)
    assert "needs-rebase" in await stage.labels(number) and "/sync" not in await stage.status(number)

    stage.github.faults.unknown_mergeable = False
    await stage.maintainer.push(stage.repo, "main", {"shared.py": "theirs\n"})
    await sweep_when_due(stage)
    assert await stage.merged(number)
    assert "needs-rebase" not in await stage.labels(number)


@pytest.mark.parametrize(("open_pulls", "seconds"), [(1, 60), (200, 60), (201, 90), (2000, 600)])
def test_the_sweep_after_a_push_waits_longer_for_a_longer_list(open_pulls, seconds):
    assert conflict_delay(open_pulls) == seconds
