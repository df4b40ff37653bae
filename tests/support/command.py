"""The real `pullwright` command, as a process."""

import asyncio
import json
import os
import subprocess
import sys

COMMAND = (sys.executable, "-m", "bot")


def run(*args, cwd=None, env=None, status=0):
    done = subprocess.run(
        [*COMMAND, *map(str, args)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


async def run_json(*args, **how):
    """For tests that serve the local GitHub meanwhile."""
    return json.loads((await asyncio.to_thread(run, *args, "--json", **how)).stdout)
