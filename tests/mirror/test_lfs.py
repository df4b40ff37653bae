"""Git LFS objects cross with the commits that point to them, and are checked like any file."""

import gzip
import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bot.git import Remote
from bot.mirror import Refusal
from bot.mirror.lfs import carrier
from tests.mirror.world import BLOCK

TRACKED = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}


def pointer(content):
    oid = hashlib.sha256(content).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"


def stored(side, content, instead=None):
    """Puts an object where `git lfs push` would, and returns its pointer."""
    oid = hashlib.sha256(content).hexdigest()
    path = side.path / "lfs/objects" / oid[:2] / oid[2:4] / oid
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(instead or content)
    return pointer(content)


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("data"), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def objects(side):
    return {path.read_bytes() for path in side.path.glob("lfs/objects/*/*/*")}


def test_objects_cross_both_ways_and_a_dry_run_or_a_pause_sends_none(world):
    world.configure(transforms=[{"replace": {"internal": "github.com", "public": "example.test"}}])
    world.internal.commit(TRACKED | {"w.bin": stored(world.internal, b"\0one")})
    world.open(dry_run=True).export()
    with pytest.raises(ZeroDivisionError):
        world.open(guard=lambda side: 1 / 0).export()
    assert objects(world.public) == set()
    world.mirror.export()
    assert (objects(world.public), world.public.files()["w.bin"]) == ({b"\0one"}, pointer(b"\0one"))
    assert world.land(world.pull(1, {"w.bin": stored(world.public, b"\0two")})).landed[0].merged
    assert objects(world.internal) == {b"\0one", b"\0two"}
    assert not (next(world.root.glob("cache/*/lfs")) / "downloads").exists()


@pytest.mark.parametrize(
    "content",
    [
        b"\0at corp.example",
        gzip.compress(b"corp.example"),
        BLOCK.replace("corp.", "").encode(),
        b"\0" * 60 + b"corp.example",
        zipped(gzip.compress(b"." * 100 + b"corp.example", mtime=0)),
    ],
    ids=["binary", "packed", "marked", "across two pieces", "packed, in several pieces"],
)
def test_a_leak_in_an_object_stays_in_even_after_it_is_mended(world, content, monkeypatch):
    monkeypatch.setattr(carrier, "PIECE_BYTES", 64)
    monkeypatch.setattr(carrier, "_OVERLAP_BYTES", 16)
    world.internal.commit(TRACKED | {"w.bin": stored(world.internal, content)})
    assert "w.bin" in str(world.refused(Refusal.LEAK, world.mirror.export))
    world.internal.commit({"w.bin": stored(world.internal, b"clean")})
    world.mirror.export()
    assert objects(world.public) == {b"clean"}


def test_a_pointer_in_a_pull_request_cannot_draw_an_internal_object_out(world):
    pull = world.pull(1, TRACKED | {"w.bin": stored(world.internal, b"private")})
    assert "git lfs push" in world.refused(Refusal.UNSUPPORTED, world.mirror.import_pull, pull).public_reason
    stored(world.public, b"private", instead=b"forgery")
    world.refused(Refusal.UNSUPPORTED, world.mirror.import_pull, pull)


def test_a_pointer_needs_its_attribute_and_the_internal_server_stays_unnamed(world):
    world.internal.commit(
        {"/.gitattributes": TRACKED[".gitattributes"], "w.bin": stored(world.internal, b"w")}
    )
    assert "git lfs track" in str(world.refused(Refusal.SETTINGS, world.mirror.export))
    world.internal.commit(TRACKED)
    world.mirror.export()
    world.internal.commit({".lfsconfig": "[lfs]\nurl = https://lfs.company.test/mono\n"})
    world.refused(Refusal.LEAK, world.mirror.export)
    assert objects(world.public) == {b"w"}


def test_a_token_goes_only_to_the_lfs_server_and_a_cut_download_is_tried_again(world, monkeypatch):
    seen, bodies = [], [b"we", b"weights"]

    class Server(BaseHTTPRequestHandler):
        def reply(self, status, body=b"", **headers):
            seen.append((self.path, self.headers["Authorization"]))
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            [wanted] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["objects"]
            actions = {"download": {"href": f"http://localhost:{server.server_port}/moved"}}
            self.reply(200, json.dumps({"objects": [wanted | {"actions": actions}]}).encode())

        def do_GET(self):
            if self.path == "/moved":
                self.reply(302, Location="/content")
            else:
                self.reply(200, bodies.pop(0), **{"Content-Length": 7})

    monkeypatch.setenv("TOKEN", "own")
    pull = world.pull(1, TRACKED | {"w.bin": pointer(b"weights")})
    with HTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        world.configure(public={"url": "public.git", "lfs_url": url, "token": {"env": "TOKEN"}})
        mirror = world.open(public_token="the App's")
        assert world.refused(Refusal.UNREACHABLE, mirror.import_pull, pull).retryable
        mirror.import_pull(pull)
        server.shutdown()
    assert objects(world.internal) == {b"weights"}
    assert dict(seen) == {"/objects/batch": Remote("", "own").authorization, "/moved": None, "/content": None}
