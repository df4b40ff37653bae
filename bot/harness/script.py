"""Writes the job's shell script: `setup`, the probe, `run` on each simulated VM, and the benchmarks."""

import json
import os
import re
import sys
from pathlib import Path
from shlex import quote

from . import last_command, notes, stand_in
from .workspace import Workspace

_FAULTS = ("lowering", "interpreting", "race")
_PYTHON = '"$(command -v python || command -v python3)"'


class Script:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._plan = workspace, workspace.plan
        self._kit = workspace.root / "kit"

    def _at(self, name: str) -> str:
        return quote(str(self._kit / name))

    def _entry(self, module: str, file: str) -> str:
        """Write a Python file that calls a module in the harness's zip. Returns its quoted path."""
        archive = str(Path(__file__).absolute().parents[1])
        (self._kit / file).parent.mkdir(exist_ok=True)
        (self._kit / file).write_text(
            f"import pathlib, sys\nsys.path.append({archive!r})\n"
            f"from {__package__}.{module} import main\nmain(pathlib.Path({str(self._kit)!r}))\n"
        )
        return self._at(file)

    def _enter(self, phase: str) -> str:
        """Return the shell line that starts a phase. It restores `set -e`, which `setup` may have unset."""
        checkout = quote(str(self._workspace.checkout))
        return f"set -eo pipefail; echo {phase} >| {self._at('phase')}; cd {checkout}"

    def _simulate_slice(self) -> list[str]:
        """Return the shell lines that make each Python process simulate a VM of the slice."""
        self._entry("stand_in", "site/sitecustomize.py")
        (self._kit / "bin").mkdir()
        on_path = f'PYTHONPATH={self._at("site")}"${{PYTHONPATH:+:$PYTHONPATH}}"'
        shim = f'{self._at("bin")}/"$pullwright_name"'
        return [
            *(
                f"export {name}={quote(value)}"
                for name, value in stand_in.variables(self._plan["slice"]).items()
            ),
            # These wrappers restore our PYTHONPATH entry for a command such as `PYTHONPATH=src pytest`.
            "for pullwright_name in python python3 pytest; do",
            '  pullwright_real=$(type -P "$pullwright_name") || continue',
            "  case $pullwright_real in /*) ;; *) pullwright_real=$PWD/$pullwright_real ;; esac",
            f"""  printf '#!%s\\n%s exec %q "$@"\\n' "$BASH" {quote(on_path)} "$pullwright_real" > {shim}""",
            f"  chmod +x {shim}",
            "done",
            f'export {on_path} PATH={self._at("bin")}:"$PATH"',
        ]

    def _on_each_vm(self, count: int) -> list[str]:
        """Return the shell lines that start `run` once for each VM.

        Each VM gets a copy of the workspace as `setup` left it. Only the first VM's outputs are collected.
        """
        workspace, copies, starts = self._workspace, [], []
        (self._kit / "statuses").touch()
        for worker in range(count):
            os.mkfifo(self._kit / f"log-{worker}")
            source = workspace.root / f"worker-{worker}" if worker else workspace.source
            checkout = source / workspace.checkout.relative_to(workspace.source)
            if worker:
                copies.append(f"cp -a {quote(str(workspace.source))} {quote(str(source))}")
            starts.append(
                f"( set +e; ( set -e; export PULLWRIGHT_WORKER={worker} "
                f"KOKORO_ARTIFACTS_DIR={quote(str(source))}; "
                f"cd {quote(str(checkout))}; . {self._at('run.sh')} ) >| {self._at(f'log-{worker}')} 2>&1; "
                f"echo $? >> {self._at('statuses')} ) &"
            )
        return [*copies, *starts, f"{quote(sys.executable)} -I {self._entry('vms', 'follow.py')}"]

    def _run(self) -> list[str]:
        plan = self._plan
        run = (last_command.watch(self._kit) if plan.get("has_quarantine") else "") + plan["run"]
        (self._kit / "run.sh").write_bytes(f"{run}\n".encode())
        if plan["slice"] and plan["slice"]["processes"] > 1:
            return self._on_each_vm(plan["slice"]["processes"])
        if not plan["benchmarks"]:
            return [run]
        # In a subshell, so that an `exit 0` or an `exec` does not skip the benchmarks.
        return [
            f"( . {self._at('run.sh')} )",
            'pullwright_status=$?; [ "$pullwright_status" = 0 ] || exit "$pullwright_status"',
        ]

    def write(self) -> Path:
        plan, workspace = self._plan, self._workspace
        self._kit.mkdir()
        settings = {key: plan[key] for key in ("probe", "slice", "benchmarks")}
        lines = [plan["setup"], ""]
        if plan["probe"]:
            lines += [self._enter("probe"), f"{_PYTHON} {self._entry('probe', 'check_devices.py')} || exit"]
        lines += [self._enter("run"), *(self._simulate_slice() if plan["slice"] else ()), *self._run()]
        if plan["benchmarks"]:
            base = workspace.check_out_base()
            settings["benchmarks"] |= {"head": str(workspace.checkout), "base": base and str(base)}
            lines += [self._enter("benchmarks"), f"{_PYTHON} {self._entry('timer', 'time_functions.py')}"]
        (self._kit / "settings.json").write_text(json.dumps(settings))
        (workspace.root / "job.sh").write_bytes("\n".join([*lines, ""]).encode())
        return workspace.root / "job.sh"

    def problem(self, status: int | None) -> str:
        """Return the problem code for how the script ended, if any. `status` is None after a timeout."""
        marker = self._kit / "phase"
        phase = marker.read_text(errors="replace").strip() if marker.is_file() else "setup"
        if status is None:
            return "timeout"
        if phase == "setup":
            return phase
        found = notes.read(self._kit)
        if status and phase != "run":
            return next((str(note.get("problem")) for note in found if note.get("kind") == "probe"), phase)
        # A test may expect a kernel to be refused. A race fails no test, so it counts even with status 0.
        faults = [note["kind"] for note in found if note.get("kind") in (_FAULTS if status else ("race",))]
        return str(faults[0]) if faults else ""

    def findings(self) -> Path | None:
        """Write a summary for the bot: how many kernels were lowered, the first fault, and the timings."""
        if not (found := notes.read(self._kit)):
            return None
        fault = str(next((note.get("text") for note in found if note.get("kind") in _FAULTS), ""))
        checkout = re.compile(re.escape(str(self._workspace.root)) + r"/[\w-]+/github/[^/]+/")
        kernels = {checkout.sub("", str(note.get("text"))) for note in found if note.get("kind") == "lowered"}
        summary = {
            "kernels": len(kernels),
            "fault": checkout.sub("", fault),
            "timings": [note for note in found if note.get("kind") == "timing"],
        }
        (self._kit / "findings.json").write_text(json.dumps(summary))
        return self._kit / "findings.json"
