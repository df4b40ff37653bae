import asyncio
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

from bot.demo.scene import sandbox_works
from bot.git import Repository
from tests.support.browser import fetch, visiting
from tests.support.command import COMMAND
from tests.support.programs import program
from tests.support.waiting import until


def test_the_demo_uses_the_sandbox_where_there_is_one():
    program("bwrap")
    assert sandbox_works()


async def test_with_only_python_and_git_the_demo_plays_and_what_keep_prints_works_as_typed(tmp_path):
    program("curl")
    (tools := tmp_path / "bin").mkdir()
    for name in ("git", "bash", "sh"):
        (tools / name).symlink_to(shutil.which(name))
    demo = await asyncio.create_subprocess_exec(
        *(*COMMAND, "demo", "--keep", "--json", "--dir", "it's here"),
        cwd=tmp_path,
        env=os.environ | {"PATH": str(tools), "COLUMNS": "80"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    try:
        told = (await demo.stderr.readuntil(b"server.log.")).decode()
        outcome = json.loads(await demo.stdout.readuntil(b"\n}\n"))
        _check_the_story(told, outcome)
        await _check_the_dashboard(told)
        await _go_on_by_hand(told, Repository(Path(outcome["public"])))
    finally:
        demo.terminate()
    assert (await demo.communicate())[0] == b""
    assert demo.returncode == 0


def _check_the_story(told, outcome):
    assert "\N{HORIZONTAL ELLIPSIS}" not in told
    told = " ".join(told.split())
    assert "run unsandboxed" in told
    assert "assert 256.0 == 257" in told
    assert re.search(r"bench.py:smooth is [\d.]+% faster", told)
    outsiders, insiders, renaming, caller = outcome["pulls"]
    assert (renaming["merged"], caller["merged"]) == (True, False)
    assert "test_padding_takes_memory" in told and f"may clash with #{renaming['number']}" in told
    assert (outsiders["merged"], insiders["merged"]) == (True, True)
    assert outsiders["labels"] == ["comp:core", "ready to pull", "size:S"]
    assert outsiders["checks"] == dict.fromkeys(
        ("cla/pullwright", "tpu-tests", "import/pullwright"), "success"
    )
    public, internal = (Repository(Path(outcome[side])) for side in ("public", "internal"))
    assert public.resolve("main~3^2") == outsiders["head"]
    inside = internal.read("main", "third_party/tinyops/tinyops/__init__.py")
    assert b"preferred_element_type" in inside
    assert b"corp.example" in inside
    assert b"corp.example" not in public.run("log", "--all", "-p")


async def _check_the_dashboard(told):
    dashboard = SimpleNamespace(url=re.search(r"The dashboard is at (\S+)/", told)[1])
    async with visiting(dashboard, SimpleNamespace(login="operator")) as admin:
        assert "On hold" in (await fetch(admin, f"{dashboard.url}/repos/acme/kernels")).page
        assert "it changes only constants" in (await fetch(admin, f"{dashboard.url}/admin/audit")).page


async def _go_on_by_hand(told, public):
    script = told.partition("In another terminal:")[2].rpartition("The server's log")[0]
    path = {"PATH": ":".join(str(Path(shutil.which(name)).parent) for name in ("bash", "git", "curl"))}
    typed = ["bash", "-ec", script]
    await asyncio.to_thread(subprocess.run, typed, env=os.environ | path, check=True, timeout=120)
    number = re.search(r"/pulls/(\d+)/reviews", script)[1]
    await until(lambda: public.resolve("main^2") == public.resolve(f"refs/pull/{number}/head"))
