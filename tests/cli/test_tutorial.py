"""The commands of docs/tutorial.md, taken from the page itself."""

import asyncio
import os
import re
import subprocess
import textwrap

from bot.config.server.schema import load_server
from bot.demo.scene import set_scene
from tests.support.pages import ROOT
from tests.support.programs import program

PAGE = (ROOT / "docs/tutorial.md").read_text()


async def test_the_commands_land_a_pull_request_whose_job_installs_its_dependency(tmp_path):
    program("bwrap")
    program("curl")
    script = "".join(re.findall(r"(?s)```sh\n(.*?)```", PAGE))
    (folder := tmp_path / "pullwright-demo").mkdir()
    # This is what `demo --keep` leaves running, without the slow story that test_demo.py plays.
    async with set_scene(folder) as scene:
        typed = await asyncio.to_thread(
            subprocess.run,
            ["bash", "-eo", "pipefail", "-c", script],
            env=os.environ | {"HOME": str(tmp_path), "no_proxy": "127.0.0.1"},
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert typed.returncode == 0, typed.stdout + typed.stderr
        pull = await scene.maintainer.pull(scene.repo, 1)
        checks = await scene.maintainer.checks(scene.repo, pull["head"]["sha"])
    assert "Successfully installed units-1" in typed.stdout + typed.stderr
    assert (pull["merged"], checks["tests"]["conclusion"]) == (True, "success")


def test_the_server_file_for_a_real_repository_is_valid(tmp_path):
    (file := tmp_path / "server.yaml").write_text(
        textwrap.dedent(re.search(r"(?s)```yaml\n(.*?)```", PAGE)[1])
    )
    assert load_server(file).networks["internet"].share_host
