"""Calls to GitHub, counted by the local GitHub."""

from benchmarks.server.figure import Figure
from benchmarks.server.scene import staged
from tests.support import call_counts


async def measure():
    async with staged() as stage:
        await call_counts.set_up_all_features(stage)
        history = await call_counts.opened_to_merged(stage)
        writes = sum(call in stage.writes() for call in history)
        yield Figure("Calls from opened to Merged", len(history), 60, detail=f"{writes} are writes")
        number = await call_counts.open_a_hundred_files(stage)
        ordinary = await call_counts.ordinary_event(stage, number)
        writes = sum(call in stage.writes() for call in ordinary)
        yield Figure("Reads for an ordinary event", len(ordinary) - writes, 1)
        yield Figure("Writes when nothing has changed", writes, 0)
        yield Figure("Calls for the echoes of its own writes", len(await call_counts.echoes(stage)), 0)
        snapshots = sum(map(call_counts.is_snapshot, await call_counts.burst(stage, number)))
        yield Figure("Snapshots for a burst of 20 events", snapshots, 2)
        swept = await call_counts.sweep_of(stage, number, 2000)
        yield Figure("Calls for a sweep of 2,000 open pull requests", len(swept), 25)
