"""The bubblewrap command that shows a job the system's programs and this Python, and nothing else."""

import os
import shutil
import site
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = "/tmpfs"
KIT = "/run/pullwright"
NOBODY = 65534

_SYSTEM = (
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache",
    "/etc/localtime", "/etc/os-release", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust",
    "/sys/devices/system/cpu",
)  # fmt: skip
# Where servers are commonly installed with their settings and keys.
_SETTINGS_FOLDERS = ("/usr/local/etc", "/usr/etc", "/usr/src")
# Only these parts of an environment are shown: its folder may be a project's, or someone's home.
_PARTS = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
_ETC = {
    "passwd": f"job:x:1000:1000::{ROOT}/home:/bin/bash\n",
    "group": "job:x:1000:\n",
    "hosts": "127.0.0.1 localhost job\n::1 localhost\n",
}
_AS_JOB = ("--unshare-user", "--disable-userns", "--uid", "1000", "--gid", "1000")
_AS_NOBODY = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--inh-caps=-all")


class NoSandbox(Exception):
    """There is no working sandbox. The message is for the operator, and may name paths."""


def search_path() -> str:
    folders = [Path(sys.executable).parent, "/usr/local/bin", "/usr/bin", "/bin"]
    folders += [Path(found).parent for name in ("git", "bash") if (found := shutil.which(name))]
    return ":".join(dict.fromkeys(map(str, folders)))


def write_kit(folder: Path, harness: bytes) -> None:
    """Write the few files of ours that a job sees. None is secret."""
    for name, content in {"harness.pyz": harness, **{k: text.encode() for k, text in _ETC.items()}}.items():
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o644)
    folder.chmod(0o755)


def _wanted() -> Iterator[Path]:
    yield from map(Path, _SYSTEM)
    prefixes = [Path(sys.prefix), Path(sys.base_prefix), Path(sys.base_prefix).resolve()]
    for program in filter(None, map(shutil.which, ("git", "bash", "bwrap"))):
        prefix = Path(program).parent.parent
        prefixes += [prefix] if (prefix / "conda-meta").is_dir() else []
        yield Path(program)
    yield from (prefix / part for prefix in prefixes for part in _PARTS)
    if site.ENABLE_USER_SITE:
        yield Path(site.getusersitepackages())


def _inside(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _show(path: Path, at: Path | None = None) -> list[str]:
    # The folders on the way are made by name, because bubblewrap would open them to their owner alone.
    at = at or path
    folders = [part for parent in reversed(at.parents[:-1]) for part in ("--dir", str(parent))]
    return [*folders, "--ro-bind", str(path), str(at)]


def _mounts(private: Sequence[Path]) -> list[str]:
    shown: list[Path] = []
    for path in sorted({path for path in _wanted() if path.exists()}):
        shown += [] if _inside(path, shown) else [path]
    arguments = [part for path in shown for part in _show(path)]
    link = Path(sys.executable)
    while link.is_symlink():
        link = Path(os.path.normpath(link.parent / link.readlink()))
        if not _inside(link, shown):
            arguments += _show(link)
            break
    # Something private may lie inside what is shown, as an App key under /usr/local/etc does.
    for path in shown:
        for secret in {each.resolve() for each in private if each.exists()}:
            if secret.is_relative_to(path.resolve()) and secret != path.resolve():
                arguments += _cover(path / secret.relative_to(path.resolve()))
    return arguments


def _cover(path: Path) -> list[str]:
    if not path.is_dir():
        return ["--ro-bind", os.devnull, str(path)]
    kept = [each for each in _wanted() if each.is_relative_to(path) and each.exists()]
    again = [part for each in kept for part in _show(each)]
    return ["--size", "1048576", "--tmpfs", str(path), *again]


@dataclass(frozen=True)
class Sandbox:
    bwrap: str
    private: tuple[Path, ...]
    mounts_as_root: bool

    def command(self, kit: Path, disk: int, network: bool) -> list[str]:
        """What goes before the job's own command."""
        size = ("--size", str(disk), "--perms", "1777", "--tmpfs")
        arguments = [
            self.bwrap, "--die-with-parent", "--new-session", "--unshare-pid", "--unshare-ipc",
            "--unshare-uts", "--unshare-cgroup-try", "--hostname", "job", "--cap-drop", "ALL",
            *size, "/", "--perms", "1777", "--dir", "/tmp", "--proc", "/proc",
            "--dev", "/dev", *size, "/dev/shm", "--remount-ro", "/dev",
            *_mounts(self.private), *_show(kit, Path(KIT)), "--dir", "/etc", "--chdir", "/",
            *(part for name in _ETC for part in ("--symlink", f"{KIT}/{name}", f"/etc/{name}")),
            *(("--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf") if network else ("--unshare-net",)),
        ]  # fmt: skip
        if not self.mounts_as_root:
            return [*(_AS_NOBODY if os.geteuid() == 0 else ()), *arguments, *_AS_JOB, "--"]
        # Only root can reach a Python under /root, but root ignores the limit on processes. So root mounts,
        # gives up its ids, and a second bubblewrap makes the user namespace, for which it writes a sysctl.
        return [
            *arguments, "--bind", "/proc/sys/user", "/proc/sys/user",
            "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--",
            *_AS_NOBODY, self.bwrap, *_AS_JOB, "--dev-bind", "/", "/", "--",
        ]  # fmt: skip


def find(kit: Path, private: Sequence[Path]) -> Sandbox:
    """A sandbox that has just been seen to run Python here, or NoSandbox with the reason. It blocks."""
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        raise NoSandbox("bubblewrap (bwrap) is not installed")
    private = [*private, *map(Path, _SETTINGS_FOLDERS)]
    with suppress(RuntimeError):
        private = [*private, Path.home()]
    complaints = []
    for mounts_as_root in (True, False) if os.geteuid() == 0 else (False,):
        sandbox = Sandbox(bwrap, tuple(private), mounts_as_root)
        command = [*sandbox.command(kit, 1 << 20, network=False), sys.executable, "-I", "-c", "import json"]
        try:
            done = subprocess.run(command, env={"PATH": search_path()}, capture_output=True, timeout=60)
        except (OSError, subprocess.TimeoutExpired) as error:
            complaints.append(str(error))
            continue
        if done.returncode == 0:
            return sandbox
        complaints.append(done.stderr.decode(errors="replace").strip()[-300:])
    raise NoSandbox(f"bubblewrap 0.8 or newer, with user namespaces, is needed; it said: {complaints[0]}")
