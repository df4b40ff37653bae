from contextlib import closing

import pytest

from bot.jobs.dispatch import Runners
from tests.jobs.project import Project, Running, server
from tests.jobs.replicas import Replicas
from tests.support.programs import program


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "widgets")


@pytest.fixture
def launch(project, tmp_path):
    """Starts a job in a local pool, which is unsandboxed unless `pool` says otherwise."""

    def start(rule, pool=None, provisions=None, **request):
        pool = {"sandbox": False, **(pool or {})}
        if pool["sandbox"]:
            program("bwrap")
        runners = Runners(server(pool, **provisions or {}), tmp_path / "data", None)
        return Running(runners, project.work(rule, **request))

    return start


@pytest.fixture
def replicas(tmp_path):
    (tmp_path / "replicas").mkdir()
    with closing((made := Replicas(tmp_path / "replicas")).database):
        yield made
