from bot.git import processes
from bot.git.waits import HostWaits


def test_the_wait_for_each_host_is_recorded_though_they_are_asked_at_once(world, monkeypatch):
    waits, seen, run = HostWaits(), set(), processes.run

    def watch(*args, **keys):
        seen.update(wait.url for wait in waits.longer_than(0))
        return run(*args, **keys)

    monkeypatch.setattr(processes, "run", watch)
    with waits.recording():
        world.mirror.export()
    assert seen == {world.mirror.config.public.url, world.mirror.config.internal.url}
    assert waits.longer_than(0) == []
