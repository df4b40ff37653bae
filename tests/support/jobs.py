"""Shorthands for tests that run jobs through the server."""

import yaml

from bot.service.runs import store as run_store
from tests.support.waiting import until

REPORT = (
    "<testsuite><testcase name='adds'/>"
    "<testcase name='multiplies' file='core/dot.py' line='1'>"
    "<failure message='6 is not 7'>core/dot.py:2: AssertionError</failure></testcase></testsuite>"
)
FAILING_TESTS = f'echo "{REPORT}" > sponge_log.xml; echo "the last words"; exit 1'


def rules(jobs, **sections):
    return yaml.safe_dump({"jobs": jobs, **sections}, sort_keys=False)


class Latch:
    """A script that says `up` and then waits until the test opens the latch."""

    def __init__(self, stage):
        self._file = stage.folder / "latch"
        self.script = f"echo up; until test -e {self._file}; do sleep 0.05; done"

    def open(self):
        self._file.touch()

    def close(self):
        self._file.unlink()


async def reaches(stage, number, check, state, commit=None):
    async def there():
        return (await stage.states(number, commit)).get(check) == state

    await until(there, f"{check} to be {state}")


async def counts(stage, number):
    """How often each job has been asked for."""
    jobs = [run.request.job for run in await stage.runs(number)]
    return {job: jobs.count(job) for job in jobs}


async def branch_runs(stage, commit=None):
    return await stage.service.db.run(
        run_store.on_branch_commit, stage.repo.id, commit or stage.repo.tip("main")
    )


def summary(check):
    return check["output"]["summary"]
