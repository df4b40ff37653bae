"""A server with something on every page, and a canary in each thing that is not public."""

import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest import mock

import yaml
from aiohttp import web

from bot.service.runs import store as run_store
from bot.store import tables
from bot.store.tables import bookings
from tests.support.cla import agreement
from tests.support.direct_pushes import DirectGitHub
from tests.support.jobs import FAILING_TESTS, Latch, reaches, rules
from tests.support.stage import FILES, RULE_FILE, Clock, Stage

HOSTILE = "<img src=x onerror=alert(1)> `</a>` **b** [l](http://127.0.0.1/x) {{ 7 * 7 }} " + "W" * 120
CANARIES = {
    "a private repository's name": "canary-vault",
    "a private title": "canary-title",
    "a private job": "canary-job",
    "a private author": "canary-author",
    "a members-only log": "canary-log",
    "a result from shadow mode": "canary-shadow",
    "a pool's name": "canary-pool",
    "a refused leak": "canary-leak",
    "a company that has signed": "canary-company",
    "an error": "canary-error",
}
SERVER = {
    "pools": {
        "canary-pool": {
            "runner": "local",
            "accelerators": ["cpu"],
            "repos": ["acme/*"],
            "sandbox": False,
            "slots": 1,
        }
    },
    "modes": {"acme/trial": "shadow"},
}


def _public_rules(latch):
    jobs = {
        "open": {"run": FAILING_TESTS, "when": {"paths": "core/new.py"}},
        "closed": {
            "run": "printf 'canary-%s' log | tee found.txt",
            "logs": "members",
            "artifacts": "found.txt",
            "when": {"paths": "core/new.py"},
        },
        "slow": {"run": latch.script, "when": {"paths": "slow/**"}},
    }
    return rules(jobs, review={"approvals": 1}, land={"via": "mirror"})


async def _other_repo(stage, name, own_rules, author, title, private=False):
    repo = await stage.github.add_repo(name, FILES | {RULE_FILE: "version: 1\n" + own_rules}, private)
    stage.github.set_role(repo, author, "write")
    await author.push(repo, "change", {"core/new.py": "1\n"})
    await author.open_pull(repo, repo, "change", title)
    return repo


def charge(connection, repo_id, pool, chip_hours, days_ago=0):
    ended = datetime.now(UTC) - timedelta(days_ago)
    row = {"run_id": f"{pool}-{repo_id}-{days_ago}", "repo_id": repo_id, "pool": pool, "chips": 8}
    connection.execute(
        bookings.insert().values(**row, admitted_at=ended, ended_at=ended, seconds=chip_hours * 450)
    )


def park(connection, repo_id, pull):
    now, error = time.time(), f"canary-error {HOSTILE}"
    row = {"kind": "pull", "repo_id": repo_id, "pull": pull, "generation": 1, "leased_until": 0}
    failing = {"due_at": now + 1800, "failures": 10, "error": error, "failing_since": now - 7200}
    connection.execute(tables.work.insert().values(row | failing))


def _plant(connection, scene):
    """Two weeks of chips and hours of failure, which no test can wait for."""
    for day in range(13):
        charge(connection, scene.stage.repo.id, "canary-pool", 10 + day * 7 % 20, day)
    charge(connection, scene.private.id, "spot", 77.7, 3)
    park(connection, scene.stage.repo.id, scene.merged)


async def _play(stage):
    github, latch = stage.github, Latch(stage)
    operator, author = github.add_user("operator"), github.add_user("canary-author")
    github.add_team("acme/operators", [operator])
    company = {"name": "canary-company", "version": "1", "managers": [operator.id], "domains": []}
    server = SERVER | {"admins": ["acme/operators"]} | agreement(companies={"partner": company})
    await stage.set_up(_public_rules(latch), server=server, mirror={"forbid": ["canary"]}, start=False)
    scene = SimpleNamespace(stage=stage, operator=operator, member=author)
    stage.app.callback_url = f"{stage.url}/signin/callback"
    stage.environment["PULLWRIGHT_CLIENT_ID"] = stage.app.client_id
    stage.environment["PULLWRIGHT_CLIENT_SECRET"] = stage.app.client_secret
    with mock.patch.object(web.AppRunner, "setup", autospec=True, side_effect=web.AppRunner.setup) as setup:
        await stage.start()
    scene.router = setup.call_args.args[0].app.router

    job = rules({"canary-job": {"run": "true"}}, review={"approvals": 1})
    scene.private = await _other_repo(stage, "acme/canary-vault", job, author, "canary-title", private=True)
    await _other_repo(
        stage, "acme/trial", yaml.safe_dump({"review": {"approvals": 1}}), author, "canary-shadow"
    )
    scene.merged = await stage.open({"README.md": "Better.\n"}, title="Mend the README", settle=False)
    scene.hostile = await stage.open(author=stage.colleague, title=HOSTILE)
    await stage.approve(scene.merged)
    await stage.say(stage.maintainer, scene.hostile, f"/hold {HOSTILE}")
    stage.commit_internally({"third_party/library/canary-leak.py": "canary\n"})
    await stage.look_again("land", failing=True)
    scene.running = await stage.open({"slow/a": "1\n"}, stage.colleague, "Run for long", settle=False)
    await reaches(stage, scene.running, "slow", "in_progress")
    scene.queued = await stage.open({"slow/b": "1\n"}, stage.colleague, "Wait in line", settle=False)
    await stage.colleague.request_review(stage.repo, scene.queued, stage.maintainer)
    await stage.settle(runs=False, failing=True)
    await stage.service.db.run(_plant, scene)
    every = [
        *await stage.runs(scene.hostile),
        *await stage.runs(scene.running),
        *await stage.service.db.run(run_store.for_pull, scene.private.id, 1),
    ]
    scene.runs = {run.request.job: run.request.id for run in every}
    return scene


@asynccontextmanager
async def filled_dashboard(folder):
    clock = Clock()
    async with DirectGitHub(folder / "github", clock) as github:
        stage = Stage(github, clock, folder)
        try:
            yield await _play(stage)
        finally:
            Latch(stage).open()
            await stage.stop()
