"""The short form. `python -m benchmarks.chaos` is the long one."""

from tests.chaos.storm import Weather, play
from tests.support.postgres import postgres_server


async def test_a_storm_ends_as_a_calm_run_does_with_nothing_lost_doubled_or_ungranted(tmp_path):
    weather = Weather(pulls=10, seed=1)
    with postgres_server() as postgres:
        calm = await play(tmp_path / "calm", postgres, weather)
        assert calm.problems == []
        stormy = await play(tmp_path / "stormy", postgres, weather, calm)
    assert stormy.problems == []
    assert stormy.figures["Landed"] == 8
    assert stormy.figures["Replicas killed in the middle of a batch"]
    for blow in ("API calls that failed", "Webhook attempts that failed", "Leases that ran out under a pass"):
        assert stormy.figures[blow], f"the storm had no {blow}"
