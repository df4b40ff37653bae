"""The artifact store in its default place, the data folder, and the run folders of earlier releases."""

import errno
import os
import shutil
import tarfile
import time
from datetime import timedelta

import pytest

from bot.jobs.artifacts import bundles
from bot.jobs.artifacts.folders import JobFiles
from bot.jobs.artifacts.objects import FolderStorage
from bot.jobs.artifacts.store import ArtifactStore, WorkerUploads
from bot.model.runs import RunRequest, RunResult
from bot.service.runs.journal import DatabaseJournal

FILES = {"a.txt": b"one", "dist/tool": b"two"}


@pytest.fixture
def store(replicas, tmp_path):
    return ArtifactStore(JobFiles(tmp_path / "data"), DatabaseJournal(replicas.database))


def write_loose(folder, files=FILES):
    """Leave a run as earlier releases did: its artifacts are plain files, and the journal lists nothing."""
    for name, content in files.items():
        (folder.artifacts / name).parent.mkdir(parents=True, exist_ok=True)
        (folder.artifacts / name).write_bytes(content)
        (folder.artifacts / name).chmod(0o755 if name.endswith("tool") else 0o644)
    return folder


async def contents(store, run_id):
    found = await store.artifacts(run_id)
    return found and {name: await blob.part(0) for name, blob in found.items()}


async def test_loose_artifacts_are_moved_once_and_keep_their_age_and_digest(store):
    folder, then = write_loose(store.files.run("old")), int(time.time()) - 3 * 86400
    os.utime(folder.path, (then, then))
    assert [await contents(store, "old"), await contents(store, "old")] == [FILES, FILES]
    assert sorted(path.suffix for path in folder.path.iterdir()) == [".json", ".tar"]
    needing = RunRequest("new", "test", "cpu", "", "main", "", "{}", True, needs=(("build", "old"),))
    assert await store.input_digests(needing) == [
        "c5b191a26678514326ec8a023ca4ea057027d6d34d24cc00d9763511c9008441"
    ]

    assert await store.inherit("old", "heir", "Reused.")
    await store.prune([], timedelta(days=2))
    assert [await contents(store, "old"), await contents(store, "heir")] == [None, FILES]


class Crash(BaseException):
    pass


@pytest.mark.parametrize("when", ["before the index", "while deleting"])
async def test_a_crash_during_the_move_loses_no_artifact(store, monkeypatch, when):
    folder, put = write_loose(store.files.run("old")), FolderStorage.put

    def put_only_the_tar(storage, key, content):
        if key.endswith(".json"):
            raise Crash
        put(storage, key, content)

    def delete_one(path):
        (path / "a.txt").unlink()
        raise Crash

    with monkeypatch.context() as patch, pytest.raises(Crash):
        if when == "before the index":
            patch.setattr(FolderStorage, "put", put_only_the_tar)
        else:
            patch.setattr(shutil, "rmtree", delete_one)
        bundles.in_folder(FolderStorage(store.files.root), folder)
    assert await contents(store, "old") == FILES


@pytest.mark.parametrize("full_at", [(tarfile.TarFile, "addfile"), (shutil, "copyfileobj")])
async def test_with_no_room_for_a_bundle_runs_still_end_and_their_artifacts_open(store, monkeypatch, full_at):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    old, then = write_loose(store.files.run("old")), int(time.time()) - 86400
    os.utime(old.path, (then, then))
    await store.begin("new")
    write_loose(store.files.run("new"))
    await store.record("new", RunResult("success"))
    with monkeypatch.context() as patch:
        patch.setattr(*full_at, no_room)
        await store.seal("new")
        assert [await contents(store, "old"), await contents(store, "new")] == [FILES, FILES]
    assert old.path.stat().st_mtime == then
    assert [await contents(store, "old"), await contents(store, "new")] == [FILES, FILES]


async def test_artifacts_are_found_with_a_database_from_before_they_were_stored(store):
    await store.begin("run")
    await store.gather("run", [await store.upload("run", write_loose(store.files.staging_dir()))])
    await store.seal("run")
    await store.journal.forget("bundles", "run")
    assert await contents(store, "run") == FILES


async def test_a_run_adopted_across_an_upgrade_keeps_what_each_vm_sent(store):
    await store.begin("run")
    write_loose(store.files.run("run"))
    later = await store.upload("run", write_loose(store.files.staging_dir(), {"worker-1/b": b"three"}))
    await store.gather("run", [WorkerUploads(), later])
    await store.seal("run")
    assert await contents(store, "run") == FILES | {"worker-1/b": b"three"}


async def test_a_run_in_the_data_folder_opens_after_a_store_is_named_and_can_be_moved_in(
    store, replicas, tmp_path
):
    await store.begin("run")
    write_loose(store.files.run("run")).append_log(b"said\n")
    await store.record("run", RunResult("success"))
    await store.seal("run")
    here, elsewhere = (
        ArtifactStore(files, store.journal, replicas.storage)
        for files in (store.files, JobFiles(tmp_path / "elsewhere"))
    )
    assert [await contents(here, "run"), await contents(elsewhere, "run")] == [FILES, None]
    assert [await here.take_in(store.files.run("run")) for _ in range(2)] == [True, False]
    assert await contents(elsewhere, "run") == FILES
    assert await (await elsewhere.logs.read("run")).part(0) == b"said\n"
