import shutil

import pytest

from tests.mirror.world import World


@pytest.fixture(scope="session")
def _started(tmp_path_factory):
    return World(tmp_path_factory.mktemp("started")).start()


@pytest.fixture
def world(_started, tmp_path):
    """A mirror that has made its first export, with a cold cache."""
    for name in ("public.git", "internal.git"):
        shutil.copytree(_started.root / name, tmp_path / name)
    return World(tmp_path)


@pytest.fixture
def empty(tmp_path):
    return World(tmp_path)
