"""Makes each Python process of a rehearsal simulate one VM of the slice. Loaded as `sitecustomize`."""

import functools
import importlib
import importlib.util
import itertools
import os
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from . import notes

_LOOPBACK = "127.0.0.1"
_JOIN_SECONDS = 300


def variables(slice_: dict[str, Any]) -> dict[str, str]:
    """Return variables that override the job's own, since libtpu in its image would search for a TPU."""
    return {
        "JAX_PLATFORMS": "cpu",
        "TPU_SKIP_MDS_QUERY": "1",
        "JAX_NUM_CPU_DEVICES": str(slice_["devices"] // slice_["processes"]),
        # JAX 0.12's CPU collectives hang unless the VMs' programs match, down to their source files' paths.
        "JAX_HLO_SOURCE_FILE_CANONICALIZATION_REGEX": r"^.*/(src|worker-\d+)/github/",
    }


class _AfterImport:
    """An import hook that calls a function after a module loads, so a process without JAX pays nothing."""

    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name, self._then = name, then

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_follow(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    self._then()

            spec.loader.exec_module = execute_and_follow  # type: ignore[method-assign]
        return spec


def _coordinator(kit: Path, worker: int) -> str:
    """Return the coordinator's address. A script may start JAX often, so each VM's nth process shares one."""
    for turn in itertools.count():
        with suppress(FileExistsError):
            (kit / f"turn-{worker}-{turn}").touch(exist_ok=False)
            break
    posted = kit / f"coordinator-{turn}"
    if worker == 0:
        with socket.socket() as free:
            free.bind((_LOOPBACK, 0))
            posted.with_suffix(".draft").write_text(f"{_LOOPBACK}:{free.getsockname()[1]}")
        posted.with_suffix(".draft").replace(posted)
    deadline = time.monotonic() + _JOIN_SECONDS
    while not posted.exists():
        if time.monotonic() > deadline:
            raise RuntimeError("JAX was started on this VM but not on the first. All VMs must start it.")
        time.sleep(0.02)
    return posted.read_text()


def _join_the_slice(kit: Path, processes: int) -> None:
    distributed: Any = importlib.import_module("jax.distributed")
    bridge: Any = importlib.import_module("jax._src.xla_bridge")
    native: Any = importlib.import_module("jaxlib._jax")
    initialize, backends = distributed.initialize, bridge.backends
    worker = int(os.environ.get("PULLWRIGHT_WORKER", "0"))

    def join(*_: object, **__: object) -> None:
        if not distributed.is_initialized():
            address = _coordinator(kit, worker)
            initialize(
                address, processes, worker, cluster_detection_method="deactivate",
                coordinator_bind_address=address, initialization_timeout=_JOIN_SECONDS,
            )  # fmt: skip

    def joined_backends() -> Any:
        # On a TPU the VMs find each other even if the program never calls `initialize`.
        if processes > 1 and not bridge.backends_are_initialized():
            join()
        return backends()

    distributed.initialize, bridge.backends = join, joined_backends
    # By default, collectives listen on the address of the machine's host name.
    native.make_gloo_tcp_collectives = functools.partial(native.make_gloo_tcp_collectives, hostname=_LOOPBACK)


def _rehearse_kernels(kit: Path, slice_: dict[str, Any]) -> None:
    from . import kernels

    kernels.install(kit, slice_["device_kind"], slice_["cores"])


def _run_the_hidden_sitecustomize(ours: Path) -> None:
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if Path(entry) != ours])
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def main(kit: Path) -> None:
    slice_ = notes.settings(kit)["slice"]
    os.environ.update(variables(slice_))
    sys.meta_path.insert(0, _AfterImport("jax", lambda: _join_the_slice(kit, slice_["processes"])))
    if slice_["tpu"]:
        sys.meta_path.insert(
            0, _AfterImport("jax.experimental.pallas", lambda: _rehearse_kernels(kit, slice_))
        )
    _run_the_hidden_sitecustomize(kit / "site")
