"""What things cost in calls to GitHub, with every feature on."""

from bot.service.webhooks import bursts
from tests.support import call_counts

QUIET_SECONDS = bursts.QUIET_SECONDS


async def test_each_situation_keeps_to_its_budget(stage, monkeypatch):
    await call_counts.set_up_all_features(stage)
    assert len(await call_counts.opened_to_merged(stage)) <= 60

    number = await call_counts.open_a_hundred_files(stage)
    [read] = await call_counts.ordinary_event(stage, number)
    assert call_counts.is_snapshot(read)
    assert await call_counts.echoes(stage) == []

    with monkeypatch.context() as as_shipped:
        as_shipped.setattr(bursts, "QUIET_SECONDS", QUIET_SECONDS)
        assert 1 <= sum(map(call_counts.is_snapshot, await call_counts.burst(stage, number))) <= 2

    assert len(await call_counts.sweep_of(stage, number, 2000)) == 20
