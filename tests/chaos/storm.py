"""Playing the story twice: once in calm on one replica, and once on several while things break."""

import asyncio
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import psycopg
from aiohttp import web

from bot.demo.github import LocalGitHub
from tests.chaos import outcome
from tests.chaos.fleet import UNFENCED, Fleet
from tests.chaos.story import Story, draw
from tests.support.controls import invoke
from tests.support.endpoints import answering
from tests.support.quirks import switch_on_quirks
from tests.support.stage import Clock, Stage
from tests.support.waiting import until

FAILING_CALLS, UNRELIABLE_WEBHOOKS = 0.1, 0.2
_LEASE_LOST = "lease ran out"
_UNFINISHED = """
    SELECT kind, pull, error FROM work WHERE kind = 'pull' AND (due_at < date_part('epoch', now()) + 3600)
    UNION ALL SELECT 'run', pull, state FROM runs WHERE state != 'done'
    UNION ALL SELECT 'landing', pull, state FROM landings WHERE state IN ('wanted', 'started', 'imported')
"""
# The first of a batch is landing or has landed, and another waits behind it.
_AMID_BATCH = """
    SELECT 1 FROM merge_queues AS queue
    JOIN landings AS first ON first.repo_id = queue.repo_id AND first.state != 'wanted'
        AND first.commit = queue.record::json #>> '{batch,candidate,heads,0,1}'
    JOIN landings AS second ON second.repo_id = queue.repo_id AND second.state IN ('wanted', 'started')
        AND second.commit = queue.record::json #>> '{batch,candidate,heads,1,1}'
    WHERE queue.repo_id = %s
"""


@dataclass(frozen=True)
class Weather:
    pulls: int
    seed: int
    replicas: int = 3
    rounds: int = 1
    """How often each kind of blow falls."""
    lease_seconds: int = 5
    fenced: bool = True
    patience: float = 240
    """The most seconds that the bot may need after the last blow."""


@dataclass
class Report:
    seen: dict
    problems: list[str]
    figures: dict[str, float] = field(default_factory=dict)


def _outside_ci(starts):
    """An endpoint at which every run passes. As the protocol asks, a repeated PUT starts nothing."""

    async def put(request):
        body = await request.json()
        starts.add(outcome.Start(request.match_info["run"], f"{body['repo']}/{body['job']}", body["commit"]))
        return web.Response()

    async def answer(_request):
        return web.json_response({"state": "success"})

    return answering([web.put("/{run}", put), web.get("/{run}", answer), web.delete("/{run}", answer)])


class _Run:
    def __init__(self, story, fleet, postgres, weather, outside):
        self._story, self._fleet, self._postgres, self._weather = story, fleet, postgres, weather
        self._outside, self._random = outside, random.Random(weather.seed)
        self._blows, self._blow_times = Counter(), []

    async def _victim(self, kind):
        """A replica that is in the middle of such work, if one soon is."""
        started = len(outcome.local_starts(self._story))
        for _ in range(200):
            in_a_job = kind != "runs" or len(outcome.local_starts(self._story)) > started
            if in_a_job and (holders := await self._fleet.holders(kind)):
                return self._random.choice(holders)
            await asyncio.sleep(0.05)
        return self._random.choice(await self._fleet.holders("runs") or self._fleet.running)

    async def pause(self, victim):
        victim.signal(signal.SIGSTOP)
        await asyncio.sleep(self._weather.lease_seconds + 5)
        victim.signal(signal.SIGCONT)

    async def kill(self, victim):
        victim.signal(signal.SIGKILL)
        await victim.ended()
        await self._fleet.add()

    async def restart_database(self, _victim):
        await asyncio.to_thread(self._postgres.crash)
        # Every second outage outlasts the leases.
        await asyncio.sleep(1 if self._blows["restart_database"] % 2 else self._weather.lease_seconds + 1)
        await asyncio.to_thread(self._postgres.start)

    async def _strike(self, blow, kind):
        """Jobs last as long as the blow, so one that outlives its lease meets its own next start."""
        linger = self._story.journal / "linger"
        if kind == "runs":
            linger.touch()
        self._blows[blow.__name__] += 1
        victim, began = await self._victim(kind), time.time()
        await blow(victim)
        self._blow_times.append((began, time.time()))
        linger.unlink(missing_ok=True)

    async def _play(self, stormy):
        """The pull requests come in waves, and in a storm a blow falls in the middle of each."""
        blows = [self.pause, self.kill, self.restart_database] * self._weather.rounds
        # Over three rounds, each kind of blow meets each kind of work.
        targets = ["runs", "land", "pull", "pull", "runs", "land", "land", "pull", "runs"]
        calls, changes = self._story.stage.github.calls, self._story.changes
        async with asyncio.TaskGroup() as group:
            for index, blow in enumerate(blows):
                wave = changes[len(changes) * index // len(blows) : len(changes) * (index + 1) // len(blows)]
                busy = len(calls) + self._random.randint(4, 10) * len(wave)
                plays = [group.create_task(self._story.play(change)) for change in wave]
                await self._story.commit_internally(index)
                await until(lambda: len(calls) >= busy, "the bot to get busy", timeout=300)  # noqa: B023
                if stormy:
                    await self._strike(blow, targets[index % len(targets)])
                await asyncio.wait(plays, timeout=len(wave) * 2)

    async def _land_batches(self, stormy):
        """Gather a batch in each queue. In a storm, its replica is killed while the batch lands."""
        story, fleet = self._story, self._fleet

        async def count(query, *values):
            with suppress(psycopg.OperationalError):
                return len(await fleet.query(query, *values))

        async def are_waiting(number):
            return (
                await count("SELECT 1 FROM landings WHERE state IN ('wanted', 'started', 'imported')")
                == number
            )

        async def have_landed():
            return await count("SELECT 1 FROM landings WHERE state = 'landed'") == landing

        landing = sum(change.lands for change in story.changes)
        await until(have_landed, "the waves to land", timeout=self._weather.patience)
        for repo in (story.tool, story.stage.repo):
            invoke(fleet.environment, "pause", "landing", repo.full_name, "--reason", "Gathering a batch")
        await story.open_batches()
        await until(lambda: are_waiting(4), "the batches to gather", timeout=self._weather.patience)
        await story.move_bases()
        slow_merges = story.stage.github.faults.delay(1, "PUT", "/merge$", times=None, after_effect=True)
        for repo in (story.tool, story.stage.repo):
            invoke(fleet.environment, "resume", "landing", repo.full_name)
            deadline = time.monotonic() + self._weather.patience
            while stormy and time.monotonic() < deadline and not await count(_AMID_BATCH, repo.id):
                await asyncio.sleep(0.02)
            for victim in await fleet.holders("land", repo.id) if stormy else ():
                self._blows["kill"] += 1
                self._blows["batch"] += 1
                began = time.time()
                await self.kill(victim)
                self._blow_times.append((began, time.time()))
        slow_merges.lifted.set()

    def _logged(self):
        return [line for server in self._fleet.everyone for line in server.log()]

    def _interruptions(self):
        """A machine that is overloaded can cost a lease too."""
        lost = [line for line in self._logged() if _LEASE_LOST in line["event"] and line["work"] == "runs"]
        times = [datetime.fromisoformat(line["timestamp"]).timestamp() for line in lost]
        return self._blow_times + [(at - self._weather.lease_seconds, at) for at in times]

    async def _report(self, calm):
        seen = await outcome.observe(self._story)
        problems = await outcome.offences(self._story, self._outside, self._interruptions())
        accepted = set(self._fleet.accepted)
        lost = accepted - {id for (id,) in await self._fleet.query("SELECT id FROM deliveries")}
        problems += [f"delivery {id} was answered with 202 and lost" for id in lost]
        return Report(seen, problems + (outcome.differences(calm.seen, seen) if calm else []))

    async def _settled(self, calm):
        """A lost webhook leaves nothing to wait for, so what is wrong has a few sweeps to come right."""
        deadline, wrong_since = time.monotonic() + self._weather.patience, None
        while True:
            await asyncio.sleep(0.5)
            await self._story.stage.github.drain()
            with suppress(psycopg.OperationalError):
                unfinished, now = await self._fleet.query(_UNFINISHED), time.monotonic()
                if unfinished and now < deadline:
                    continue
                report, wrong_since = await self._report(calm), wrong_since or now
                if now > min(deadline, wrong_since + 40):
                    report.problems += [f"unfinished: {row}" for row in unfinished]
                    return report
                if not report.problems and not await self._fleet.query(_UNFINISHED):
                    return report

    async def carry_out(self, calm):
        fleet, github, weather = self._fleet, self._story.stage.github, self._weather
        await asyncio.gather(*(fleet.add() for _ in range(weather.replicas if calm else 1)))

        async def live():
            return len(await fleet.query("SELECT 1 FROM repos WHERE swept_rules IS NOT NULL")) == 2

        await until(live, "the bot to go live")
        if calm:
            switch_on_quirks(github, weather.seed)
            github.faults.flaky(FAILING_CALLS, weather.seed)
            github.faults.unreliable_webhooks(UNRELIABLE_WEBHOOKS, weather.seed)
        began, earlier = time.monotonic(), len(github.deliveries)
        await self._play(stormy=calm is not None)
        await self._land_batches(stormy=calm is not None)
        played = time.monotonic()
        report = await self._settled(calm)
        logs = self._logged()
        endings = Counter(line["run"] for line in logs if line["event"] == "run ended")
        report.problems += [
            f"run {run} was ended {count} times" for run, count in endings.items() if count > 1
        ]
        report.problems += [f"a replica logged {line}" for line in logs if "exception" in line]
        if len(fleet.running) != (weather.replicas if calm else 1):
            report.problems.append("a replica ended by itself")
        calls, starts = self._story.stage.calls(), outcome.local_starts(self._story)
        report.figures = {
            "Pull requests": len(self._story.changes),
            "Landed": sum(value == "merged" for value in report.seen.values()),
            "Replicas killed": self._blows["kill"],
            "Replicas killed in the middle of a batch": self._blows["batch"],
            "Replicas paused": self._blows["pause"],
            "Database crashes": self._blows["restart_database"],
            "Leases that ran out under a pass": sum(_LEASE_LOST in line["event"] for line in logs),
            "Webhook attempts": len(github.deliveries) - earlier,
            "Webhook attempts that failed": sum(one.status != 202 for one in github.deliveries[earlier:]),
            "API calls": len(calls),
            "API calls that failed": sum(not 0 < call.status < 500 for call in calls),
            "Runs": len({start.run for start in starts}) + len(self._outside),
            "Local jobs started again": len(starts) - len({start.run for start in starts}),
            "Deadlocks": self._postgres.log().count("deadlock detected"),
            "Seconds in all": round(time.monotonic() - began),
            "Seconds after the last wave": round(time.monotonic() - played),
        }
        return report


async def play(folder, postgres, weather, calm=None):
    """With the report of a calm run, this one is stormy and is held to it."""
    (folder / "objects").mkdir(parents=True)
    clock, outside = Clock(), set()
    async with LocalGitHub(folder / "github", clock) as github, _outside_ci(outside) as endpoint:
        github.faults.hourly_limit = 1_000_000
        story = Story(stage := Stage(github, clock, folder), draw(weather.pulls, weather.seed))
        pool = {"runner": "local", "accelerators": ["cpu"], "repos": ["*"], "sandbox": False}
        server = {
            "pools": {"here": pool | {"preemption_retries": 20}},
            "endpoints": {"ci": {"url": endpoint, "repos": ["*"]}},
            "lease_for": f"{weather.lease_seconds if calm else 30}s",
            "sweep_every": "3s" if calm else "10m",
        }
        await story.set_up(server)
        environment = stage.environment | {
            "PULLWRIGHT_DATABASE_URL": postgres.new_database(),
            "PULLWRIGHT_STORAGE_URL": (folder / "objects").as_uri(),
        }
        prelude, chance = "" if weather.fenced else UNFENCED, random.Random(weather.seed)
        async with Fleet(folder, environment, stage.port, chance, prelude) as fleet:
            return await _Run(story, fleet, postgres, weather, outside).carry_out(calm)
