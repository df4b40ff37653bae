"""Runs one job: checks out the code, runs the script, and collects its outputs."""

import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

from . import frames, last_command, outputs, processes, services
from .script import Script
from .workspace import Workspace


@dataclass
class Ending:
    """How a job ended, and the files to send back to the bot."""

    status: int = 0
    problem: str = ""
    """A fixed code, never the job's own text, because the verdict may be public when the log is not."""
    files: list[outputs.Output] = field(default_factory=list)
    failed_by_tests: bool = False
    """Whether the job would have passed, but for the failed tests in its reports."""

    def stream(self) -> Iterator[bytes]:
        for file in self.files:
            yield from frames.of_file(*file)
        yield frames.header(
            "end", status=self.status, problem=self.problem, failed_by_tests=self.failed_by_tests
        )


def _copy(pipe: IO[bytes], log: IO[bytes]) -> None:
    with pipe:
        while chunk := os.read(pipe.fileno(), 1 << 16):
            log.write(chunk)
            log.flush()


def _run_script(workspace: Workspace) -> Ending:
    script = Script(workspace)
    shell = subprocess.Popen(
        [shutil.which("bash") or "bash", "--noprofile", "--norc", "-eo", "pipefail", str(script.write())],
        cwd=workspace.checkout,
        env=workspace.environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    # Give the job its own pipe, because scripts reopen it as /dev/stdout.
    copying = threading.Thread(target=_copy, args=[shell.stdout, workspace.log], daemon=True)
    copying.start()
    try:
        status = processes.wait_for(shell.pid, workspace.plan["timeout"])
    finally:
        processes.end_all(shell.pid)
        shell.returncode = 0
        copying.join(10)
    ending = Ending(1 if status is None else status, script.problem(status))
    if findings := script.findings():
        ending.files.append(("findings", "", findings))
    if (written := workspace.root / "outputs").is_file():
        ending.files.append(("outputs", "", written))
    return ending


def _failed_by_tests(workspace: Workspace, ending: Ending) -> bool:
    plan, reports = workspace.plan, [path for kind, _, path in ending.files if kind == "report"]
    return not ending.problem and last_command.failed_by_tests(
        workspace.root / "kit", plan["worker"], plan["run"], ending.status, reports
    )


def _gather(workspace: Workspace, ending: Ending, committed: outputs.Committed) -> None:
    try:
        ending.files += outputs.reports(workspace, committed)
        has_report = outputs.has_named_report(workspace, ending.files)
        artifacts = outputs.artifacts(workspace)
        ending.files += artifacts
        # Outputs are required only of a passing run's first VM, and not of a rehearsal.
        owes_outputs = not (workspace.plan["worker"] or workspace.plan["rehearsal"])
        has_outputs = has_report and bool(artifacts or not workspace.plan["artifacts"])
        if ending.status and (has_outputs or not owes_outputs):
            ending.failed_by_tests = _failed_by_tests(workspace, ending)
        if (ending.status and not ending.failed_by_tests) or ending.problem or not owes_outputs:
            return
        if not has_report:
            raise outputs.BadOutput("no-report", "No new file matches `reports`.")
        if workspace.plan["artifacts"] and not artifacts:
            raise outputs.BadOutput("no-artifact", "No file matches `artifacts`.")
        ending.files += outputs.caches(workspace)
    except outputs.BadOutput as error:
        workspace.say(error.args[1])
        ending.problem = ending.problem or error.args[0]


def _disk_is_full(workspace: Workspace) -> bool:
    try:
        return shutil.disk_usage(workspace.root).free < 1 << 16
    except OSError:
        return False


def perform(workspace: Workspace) -> Ending:
    """Run the job whose input the workspace has received."""
    if missing := [name for name in ("git", "bash") if not shutil.which(name)]:
        workspace.say(f"This machine or image lacks {' and '.join(missing)}.")
        return Ending(1, "tools")
    try:
        workspace.check_out()
        workspace.restore_caches()
        committed = outputs.committed_reports(workspace)
        if not services.wait_for_all(workspace):
            return Ending(1, "service")
        ending = _run_script(workspace)
    except (OSError, subprocess.CalledProcessError) as error:
        workspace.say(f"The workspace could not be prepared: {error}")
        return Ending(1, "disk" if _disk_is_full(workspace) else "checkout")
    if ending.status and _disk_is_full(workspace):
        ending.problem = "disk"
    _gather(workspace, ending, committed)
    return ending
