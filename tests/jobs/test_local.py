"""The local runner: what a job gets, how it is judged, and how it is ended."""

import asyncio
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pytest

from bot.jobs.dispatch import Runners
from bot.jobs.runners import sandbox
from tests.jobs.project import Running, processes_naming, server
from tests.jobs.replicas import log_of
from tests.support.programs import program
from tests.support.waiting import until

SANDBOXED = {"sandbox": True}
either_way = pytest.mark.parametrize(
    "pool", [SANDBOXED, {"sandbox": False}], ids=["sandboxed", "unsandboxed"]
)


@pytest.fixture
def sleeper():
    """A command that no other process on this machine is running."""
    return f"sleep 600.{secrets.randbelow(10**12):012}"


def detached(sleeper):
    return f"(env -i setsid {sleeper} >/dev/null 2>&1 &); {sleeper} &"


async def test_a_tpu_job_runs_real_jax_on_as_many_virtual_devices(launch, project):
    test = "import jax\ndef test_devices():\n assert jax.device_count() == 8\ndef test_sum():\n assert 0\n"
    project.commit({"tests/test_it.py": test})
    script = 'python -m pytest -p no:cacheprovider --junitxml="$KOKORO_ARTIFACTS_DIR/sponge_log.xml"'
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "JAX_PLATFORMS": "tpu"}
    running = launch({"accelerator": "v6e-8", "run": script, "env": env, "memory": "1Gi"}, SANDBOXED)
    result = await running
    assert (result.conclusion, result.ran_on, result.virtual_devices) == ("failure", "cpu", 8)
    assert (result.tests, result.failures, result.sandboxed, running.starts) == (2, 1, True, 1)
    [failed] = result.failed_tests
    assert (failed.name, failed.path, failed.line) == ("tests.test_it.test_sum", "tests/test_it.py", 5)
    assert "1 failed, 1 passed" in result.log_tail


@either_way
async def test_the_job_has_this_python_and_none_of_the_servers_environment(launch, pool, monkeypatch):
    for name in ("PULLWRIGHT_PRIVATE_KEY", "PULLWRIGHT_DATABASE_URL", "PULLWRIGHT_STORAGE_URL", "PGPASSWORD"):
        monkeypatch.setenv(name, "the-servers-own")
    running = launch("python -c 'import sys; print(sys.prefix)' > /dev/stderr; env; cat .git/config", pool)
    result = await running
    assert (result.conclusion, result.sandboxed) == ("success", pool["sandbox"])
    assert running.log.startswith(sys.prefix + "\n")
    for words in ("the-servers-own", "the-installation-token", "AWS_", "GOOGLE_"):
        assert words not in running.log


async def test_the_sandbox_shows_no_data_folder_no_home_and_no_network(launch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        reach = f"(echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}) 2>/dev/null && echo reached || true"
        script = f"""
            {reach}
            for path in {tmp_path}/data {__file__}; do test -e $path && echo sees $path; done
            test -w {sys.prefix}/lib && echo may write
            grep CapEff /proc/self/status; echo end
        """
        running = launch(script, SANDBOXED)
        assert (await running).conclusion == "success"
        assert running.log == "CapEff:\t0000000000000000\nend\n"

        profile = {"networks": {"open": {"share_host": True}}}
        allowed = await launch({"run": reach, "network": "open"}, SANDBOXED, profile)
        assert allowed.log_tail == "reached\n"


@pytest.mark.parametrize("as_user", [False, True], ids=["as-started", "as-a-user"])
def test_a_private_file_inside_a_shown_folder_is_covered(as_user, monkeypatch):
    """Also runs the command that a server which is not root would use."""
    bwrap = str(program("bwrap"))
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder)
        (prefix / "lib/data").mkdir(parents=True)
        for name in ("lib/key.pem", "lib/data/bot.db", "lib/module.py", "notes.txt"):
            (prefix / name).write_text(f"{name}\n")
        (prefix / "kit").mkdir()
        sandbox.write_kit(prefix / "kit", b"")
        prefix.chmod(0o755)
        for name, value in (("prefix", folder), ("base_prefix", folder), ("executable", f"{folder}/none")):
            monkeypatch.setattr(sys, name, value)
        private = (prefix / "lib/key.pem", prefix / "lib/data")
        jail = sandbox.Sandbox(bwrap, private, os.geteuid() == 0 and not as_user).command(
            prefix / "kit", 1 << 20, False
        )
        script = f"id -un; cd {folder}; cat lib/key.pem lib/data/bot.db notes.txt lib/module.py"
        done = subprocess.run([*jail, "sh", "-c", script], capture_output=True, text=True)
    assert done.stdout == "job\nlib/module.py\n", done.stderr


async def test_a_virtual_environment_in_a_private_temporary_folder_works(tmp_path):
    program("bwrap")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (tmp_path / "kit").mkdir()
    probe = "import pathlib, runpy, sys; runpy.run_path(sys.argv[1])['find'](pathlib.Path(sys.argv[2]), [])"
    done = subprocess.run(
        [tmp_path / "env/bin/python", "-c", probe, sandbox.__file__, tmp_path / "kit"], capture_output=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "bwrap", [None, "#!/bin/sh\necho no user namespaces >&2; exit 1\n"], ids=["missing", "broken"]
)
async def test_without_a_working_bubblewrap_nothing_runs(project, tmp_path, monkeypatch, bwrap):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    if bwrap:
        (tmp_path / "bin/bwrap").write_text(bwrap)
        (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    running = Running(Runners(server(), tmp_path / "data", None), project.work(f": > {tmp_path}/ran"))
    result = await running
    assert (result.conclusion, result.ran_on, running.starts) == ("failure", None, 0)
    assert "bubblewrap" in result.reason and not (tmp_path / "ran").exists()


@either_way
@pytest.mark.parametrize("how", ["finished", "stopped", "timed out", "shut down"])
async def test_the_whole_process_tree_ends(launch, pool, sleeper, how):
    last = "sleep 0.2" if how == "finished" else "wait"
    running = launch(
        {"run": f"{detached(sleeper)} echo up; {last}", "timeout": "1s" if how == "timed out" else "1m"}, pool
    )
    if how in ("stopped", "shut down"):
        await until(lambda: len(processes_naming(sleeper)) == 2, "the job's processes")
    if how == "shut down":
        await running.shut_down()
    else:
        if how == "stopped":
            running.stop.set()
        expected = {"finished": "success", "stopped": "cancelled", "timed out": "timed_out"}[how]
        assert (await running).conclusion == expected
    assert not processes_naming(sleeper)


async def test_an_unsandboxed_job_that_kills_its_harness_fails_and_is_ended(launch, sleeper):
    result = await launch(f"setsid {sleeper} & kill -9 $PPID; wait")
    assert (result.conclusion, result.reason) == ("failure", "The job ended without reporting a result.")
    assert not processes_naming(sleeper)


@pytest.mark.parametrize("flags", [[], ["--no-sandbox"]], ids=["sandboxed", "unsandboxed"])
async def test_a_job_ends_when_the_bot_is_killed(project, tmp_path, sleeper, flags):
    if not flags:
        program("bwrap")
    (tmp_path / "rules.yaml").write_text(f"version: 1\njobs:\n  t:\n    run: '{detached(sleeper)} wait'\n")
    command = [
        "-m",
        "bot",
        "jobs",
        "run",
        "t",
        "--rules",
        tmp_path / "rules.yaml",
        "--repo",
        project.path,
        *flags,
    ]
    bot = await asyncio.create_subprocess_exec(
        sys.executable, *command, env={**os.environ, "TMPDIR": str(tmp_path)}
    )
    await until(lambda: len(processes_naming(sleeper)) == 2, "the job's processes")
    bot.send_signal(signal.SIGKILL)
    await bot.wait()
    await until(lambda: not processes_naming(sleeper), "the job to end")


@either_way
@pytest.mark.parametrize(
    ("script", "limit", "reason"),
    [
        (
            "python -c 'import time; x = b\"x\" * (300 << 20); time.sleep(60)'",
            {"memory": "128Mi"},
            "more memory",
        ),
        ("for i in $(seq 200); do sleep 60 & done; wait", {"processes": 32}, "more than 32 processes"),
        ("head -c 40M /dev/zero > big; sleep 60", {"disk": "16Mi"}, "filled its disk (16Mi)"),
        ("yes", {"max_log": "1Mi"}, "printed more than 1Mi"),
    ],
    ids=["memory", "processes", "disk", "output"],
)
async def test_a_job_over_a_limit_is_stopped_with_a_clear_verdict(launch, pool, script, limit, reason):
    running = launch(script, pool | limit)
    result = await running
    assert result.conclusion == "failure" and reason in result.reason
    assert running.folder.log_size() <= 1 << 20


async def test_a_sandboxed_job_that_forks_for_ever_is_ended(launch, sleeper):
    script = f"python -c 'import os\nwhile True:\n try: os.fork()\n except OSError: pass' {sleeper}"
    result = await launch(script, SANDBOXED | {"processes": 16})
    assert "more than 16 processes" in result.reason
    assert not processes_naming(sleeper)


async def test_a_binary_log_is_kept_and_its_tail_is_text(launch):
    running = launch(r"printf '\xff\xfe\x00\x1b[31mend'")
    assert (await running).log_tail == "\ufffd\ufffd\ufffd\x1b[31mend"
    assert running.folder.read_log() == b"\xff\xfe\x00\x1b[31mend"


async def test_the_log_can_be_read_from_an_offset_while_the_job_runs(launch, tmp_path):
    running = launch(f"printf first; until [ -e {tmp_path}/go ]; do sleep 0.02; done; echo second")
    read, run_id = partial(log_of, running.runners), running.work.request.id
    assert await until(lambda: read(run_id)) == b"first"
    assert await read(run_id, 5) == b""
    (tmp_path / "go").touch()
    await running
    assert await read(run_id, 5) == b"second\n"
    assert await read(run_id, 10**30) == await read("../no such run") == b""


async def test_after_a_restart_the_job_starts_afresh(launch, tmp_path):
    first = launch(f"echo attempt; test -e {tmp_path}/again || sleep 60")
    await until(lambda: first.log)
    await first.shut_down()
    (tmp_path / "again").touch()
    result = await Running(first.runners, first.work)
    assert (result.conclusion, result.log_tail) == ("success", "attempt\n")


async def test_a_run_that_is_stopped_beforehand_never_starts(launch):
    running = launch("true")
    running.stop.set()
    result = await running
    assert (result.conclusion, result.ran_on, running.starts) == ("cancelled", None, 0)
