"""A job's folders, laid out as Kokoro's scripts expect, and filled from the bot's stream."""

import os
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import IO, Any

from . import frames


class Workspace:
    def __init__(self, root: Path, log: IO[bytes]) -> None:
        self.root = root.resolve()
        self.log = log
        self.source = self.root / "src"
        self.plan: dict[str, Any] = {}

    @property
    def checkout(self) -> Path:
        return self.source / "github" / str(self.plan["name"])

    def say(self, text: str) -> None:
        self.log.write(f"[pullwright] {text}\n".encode(errors="replace"))
        self.log.flush()

    def receive(self, stream: IO[bytes]) -> None:
        self.plan = frames.read_header(stream)
        caches = [f"caches/{name}" for name in self.plan["caches"]]
        self.checkout.mkdir(parents=True, exist_ok=True)
        for folder in ("gfile", "keystore", "home", "tmp", "bin", *caches):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        for name, value in self.plan["secrets"].items():
            (self.root / "keystore" / name).touch(mode=0o600)
            (self.root / "keystore" / name).write_bytes(value.encode())
        (self.root / "test-files").write_bytes(
            "".join(f"{name}\n" for name in self.plan["test_files"]).encode()
        )
        while (header := frames.read_header(stream))["kind"] != "end":
            path = self.root / header["name"]
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.writelines(frames.chunks(stream, header["size"]))
            path.chmod(0o755 if header.get("executable") else 0o644)

    def _git(self, *args: str, stdin: IO[bytes] | int = subprocess.DEVNULL) -> str:
        env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(["git", *args], cwd=self.checkout, env=env, check=True,
                              stdin=stdin, stdout=subprocess.PIPE, stderr=self.log)  # fmt: skip
        return done.stdout.decode(errors="replace")

    def check_out_base(self) -> Path | None:
        """Check out a second tree for benchmarks: the base, or else the parent commit. None if neither."""
        bases = self.plan["base"] or self._git("log", "-1", "--format=%P")
        if not bases.strip():
            return None
        tree = self.root / "base" / str(self.plan["name"])
        self._git("clone", "--quiet", "--shared", "--no-checkout", "--template=", ".", str(tree))
        if (shallow := self.checkout / ".git" / "shallow").exists():
            # Git shares nothing of a shallow repository, and the base may lie beyond the cut.
            (tree / ".git" / "objects" / "info" / "alternates").write_text(f"{shallow.parent / 'objects'}\n")
            (tree / ".git" / "shallow").write_bytes(shallow.read_bytes())
        self._git("-C", str(tree), "checkout", "--quiet", "--detach", bases.split()[0])
        return tree

    def check_out(self) -> None:
        git, pack = self._git, self.root / "source.pack"
        git("init", "--quiet", "--template=", "--initial-branch=pullwright")
        with pack.open("rb") as file:
            git("index-pack", "--stdin", stdin=file)
        pack.unlink()
        if shallow := self.plan["shallow"]:
            (self.checkout / ".git" / "shallow").write_text("\n".join([*shallow, ""]))
        # One file, since a repository may have thousands of tags.
        refs = "".join(f"{commit} {ref}\n" for ref, commit in self.plan["refs"].items())
        (self.checkout / ".git" / "packed-refs").write_bytes(refs.encode())
        git("checkout", "--quiet", "--detach", self.plan["head"])
        for submodule in self.plan["submodules"]:
            self._check_out_submodule(**submodule)

    def _check_out_submodule(self, parent: str, path: str, name: str, url: str, commit: str) -> None:
        """Make a repository of one commit, whose objects came in the checkout's own pack."""
        git, folder = self._git, self.checkout / parent / path
        git("init", "--quiet", "--template=", "--initial-branch=pullwright", str(folder))
        objects = folder / ".git" / "objects"
        shared = os.path.relpath(self.checkout / ".git" / "objects", objects)
        (objects / "info" / "alternates").write_text(f"{shared}\n")
        (folder / ".git" / "shallow").write_text(f"{commit}\n")
        git("-C", str(folder), "checkout", "--quiet", "--detach", commit)
        git("-C", str(self.checkout / parent), "config", f"submodule.{name}.url", url)

    def restore_caches(self) -> None:
        for name in self.plan["caches"]:
            archive, folder = self.root / "caches" / f"{name}.tar~", self.root / "caches" / name
            if not archive.exists():
                continue
            try:
                with tarfile.open(archive) as tar:
                    if hasattr(tarfile, "tar_filter"):
                        tar.extraction_filter = tarfile.tar_filter
                    tar.extractall(folder)
            except (OSError, EOFError, tarfile.TarError) as error:
                self.say(f"The cache {name} could not be restored ({error}), so it starts empty.")
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(exist_ok=True)
            archive.unlink()

    def offer_this_python(self) -> None:
        """Put this Python on the job's PATH, by a script: a link would lose the virtual environment."""
        for name in ("python", "python3"):
            (self.root / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
            (self.root / "bin" / name).chmod(0o755)

    def environment(self) -> dict[str, str]:
        """Build the job's environment. The image's variables stay, as GKE describes the slice in them."""
        root = self.root
        ours = {
            "PATH": f"{root}/bin:{root}/home/.local/bin:{os.environ.get('PATH', os.defpath)}",
            "HOME": root / "home",
            "TMPDIR": root / "tmp",
            "KOKORO_ARTIFACTS_DIR": self.source,
            "KOKORO_GFILE_DIR": root / "gfile",
            "KOKORO_KEYSTORE_DIR": root / "keystore",
            "PULLWRIGHT_OUTPUT": root / "outputs",
            **({"PULLWRIGHT_TEST_FILES": root / "test-files"} if self.plan["test_files"] else {}),
            **{cache["env"]: root / "caches" / name for name, cache in self.plan["caches"].items()},
        }
        return {**os.environ, **{name: str(value) for name, value in ours.items()}, **self.plan["env"]}
