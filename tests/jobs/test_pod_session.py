"""A pod's log as the bot receives it: in pieces, some of them twice."""

import asyncio
from dataclasses import replace

import pytest

from bot.config.rules.jobs import JobRule
from bot.jobs.artifacts.folders import JobFiles
from bot.jobs.artifacts.store import ArtifactStore
from bot.jobs.inputs.job import Job
from bot.jobs.inputs.placement import assign
from bot.jobs.kubernetes.pod_session import STATE, Busy, PodAttempt, PodSession
from bot.jobs.source import Source
from tests.jobs.project import server


def transfer_for(project, tmp_path, accelerator):
    rule = JobRule(run="true", accelerator=accelerator)
    job = Job(
        project.work(rule), assign(server(), "acme/widgets", rule, True), JobFiles(tmp_path), {"s": "hunter2"}
    )
    job.folder.create(afresh=True)
    job.folder.save(STATE, attempt := PodAttempt.new("run", Source("", {}, "no.pack"), 0))
    return PodSession(job, attempt, linger=0, store=ArtifactStore(JobFiles(tmp_path)))


async def test_half_a_secret_is_left_with_the_pod_even_across_a_restart(project, tmp_path):
    before = transfer_for(project, tmp_path, "cpu")
    assert await before.log(0, 0, b"key: hunt", False) == 5
    after = PodSession(
        before.job,
        before.job.folder.load(STATE, PodAttempt),
        linger=0,
        store=ArtifactStore(JobFiles(tmp_path)),
    )
    assert await after.log(0, 0, b"key: hunter2 and hun", False) == 17
    assert await after.log(0, 99, b"from a gap", False) == 17
    assert await after.log(0, 17, b"hun", True) == 20
    assert after.job.folder.read_log() == b"key: *** and hun"


async def test_the_lines_of_several_vms_are_not_mixed(project, tmp_path):
    transfer = transfer_for(project, tmp_path, "v6e-8")
    offset = await transfer.log(0, 0, b"one\ntw", False)
    await transfer.log(1, 0, b"other\n", False)
    await transfer.log(0, offset, b"two", True)
    assert transfer.job.folder.read_log() == b"[worker 0] one\n[worker 1] other\n[worker 0] two\n"


async def test_a_replica_that_reads_a_newer_secret_than_the_pod_has_stores_none_of_its_output(
    project, tmp_path
):
    before = transfer_for(project, tmp_path, "cpu")
    with pytest.raises(Busy):  # It has called in, though there is no source to give it.
        await before.input(0)
    after = PodSession(
        replace(before.job, secrets={"s": "rotated"}),
        before.attempt,
        linger=0,
        store=ArtifactStore(JobFiles(tmp_path)),
    )
    assert await after.log(0, 0, b"key: hunter2\n", False) == 13
    assert await after.log(0, 13, b"hunter2\n", True) == 21
    [line] = after.job.folder.read_log().splitlines()
    assert line.startswith(b"[pullwright] A secret was changed")


async def test_a_pod_is_not_told_that_a_replica_took_what_it_dropped(project, tmp_path):
    transfer = transfer_for(project, tmp_path, "cpu")
    transfer.attempt.started_at = 1
    await transfer.close()
    for sending in (transfer.log(0, 0, b"last words", True), transfer.output(0, lambda _: asyncio.sleep(0))):
        with pytest.raises(Busy):
            await sending
