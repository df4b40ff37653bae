"""The object store, on a folder and on a real S3 server."""

import os
import re
import sys

import pytest

from bot.jobs.artifacts import bundles
from bot.jobs.artifacts.blobs import Blob
from bot.jobs.artifacts.folders import RunFolder
from bot.jobs.artifacts.objects import BadStorage, open_storage
from bot.jobs.request import Outage
from bot.service.doctor.pools import check_storage
from tests.support.minio import minio
from tests.support.network import BUCKETS


@pytest.fixture(autouse=True)
def kept_on_loopback():
    assert BUCKETS.items() <= os.environ.items()


@pytest.fixture(params=["file", "s3"])
async def url(request, tmp_path):
    (folder := tmp_path / "a store").mkdir()
    if request.param == "file":
        yield folder.as_uri()
    else:
        async with minio(folder) as address:
            yield address


async def test_objects_and_bundles_come_back_as_they_went_in(url, tmp_path):
    storage, large = open_storage(url), bytes(range(256)) * 25_000
    assert await check_storage(url) is None
    (tmp_path / "large").write_bytes(large)
    storage.put("runs/a/large", tmp_path / "large")
    storage.put("runs/ab/empty", b"")
    storage.copy("runs/a/large", "caches/1/copy")
    assert [(entry.key, entry.size) for entry in storage.under("runs/a")] == [("runs/a/large", len(large))]
    copy = Blob.stored(storage, storage.find("caches/1/copy"))
    assert await copy.part(3) == large[3:]

    storage.put("caches/1/copy", large[::-1])
    with pytest.raises(Outage):
        await copy.part(0, 10)
    storage.delete(["runs/a/large", "runs/never/there"])
    assert (storage.find("runs/a/large"), storage.find("runs/ab/empty").size) == (None, 0)
    assert not list(storage.under("checks"))

    folder = RunFolder(tmp_path / "run")
    files = {
        "empty": b"",
        'é #?%41"{b}': b"odd",
        "deep/" * 30 + "x" * 200: b"long",
        "large": large,
        "z": b"!",
    }
    for name, content in files.items():
        (folder.artifacts / name).parent.mkdir(parents=True, exist_ok=True)
        (folder.artifacts / name).write_bytes(content)
    (folder.artifacts / "z").chmod(0o755)
    [name] = bundles.upload(storage, "b", folder)
    found = bundles.contents(storage, name)
    assert {name: await blob.part(0) for name, blob in found.items()} == files
    assert [name for name, blob in found.items() if blob.executable] == ["z"]
    assert await found["large"].digest() == await Blob.on_disk(tmp_path / "large").digest()

    missing = url.replace("bucket", "no-bucket") if url.startswith("s3") else f"{url}/not-mounted"
    assert "exists" in (await check_storage(missing)).remedy


@pytest.mark.parametrize("url", ["s3://bucket/runs", "gs://bucket/runs"])
async def test_a_bucket_that_does_not_answer_is_an_outage_and_its_keys_are_not_told(url):
    """Also that a bucket for which a test names no server is looked for on loopback."""
    with pytest.raises(Outage, match=re.escape(f"{BUCKETS['AWS_ENDPOINT']}/bucket/runs")):
        open_storage(url).find("log")
    assert BUCKETS["AWS_SECRET_ACCESS_KEY"] not in (await check_storage(url)).what


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("/srv/runs", "must start with"),
        ("https://bucket", "must start with"),
        ("s3://", "needs a bucket"),
        ("s3://key:hunter2@bucket", "takes no keys"),
        ("s3://bucket?secret=hunter2", "only the options"),
        ("gs://bucket?region=x", "only the options"),
        ("s3://bucket?endpoint=hunter2", "https://"),
        ("file://runs", "whole path"),
        ("s3://[", "not a URL"),
        ("s3://bucket", "`storage` extra"),
    ],
)
def test_a_url_that_cannot_be_used_says_why_without_being_quoted(url, words, monkeypatch):
    monkeypatch.setitem(sys.modules, "bot.jobs.artifacts.buckets", None)
    with pytest.raises(BadStorage, match=words) as refusal:
        open_storage(url)
    assert "hunter2" not in str(refusal.value)
