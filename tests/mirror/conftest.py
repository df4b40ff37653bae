import shutil

import pytest

from tests.mirror.world import World

# Each spares a process or a wait for the disk at every commit or push. The mirror's own cache has none.
FRUGAL = "[core]\nfsync = none\n[receive]\nautogc = false\n[fastimport]\nunpackLimit = 0\n"


def frugal_world(root):
    world = World(root)
    for side in (world.public, world.internal):
        with (side.path / "config").open("a") as config:
            config.write(FRUGAL)
    return world


@pytest.fixture(scope="session")
def _started(tmp_path_factory):
    return frugal_world(tmp_path_factory.mktemp("started")).start()


@pytest.fixture
def world(_started, tmp_path):
    """A mirror that has made its first export, with a cold cache."""
    for name in ("public.git", "internal.git"):
        shutil.copytree(_started.root / name, tmp_path / name)
    return World(tmp_path)


@pytest.fixture
def empty(tmp_path):
    return frugal_world(tmp_path)
