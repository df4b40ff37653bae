"""The Dockerfile, carried out under a folder as far as that can be done without a container."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pathspec

from tests.support.site import sitecustomize

ROOT = Path(__file__).parents[2]
_BASE_PATH = "/usr/local/bin:/usr/bin:/bin"
_NOT_UPLOADED = pathspec.GitIgnoreSpec.from_lines((ROOT / ".gcloudignore").read_text().splitlines())


def instructions():
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return [line.split(None, 1) for line in lines if line.strip() and not line.startswith("#")]


def last(name):
    return [argument for word, argument in instructions() if word == name][-1]


def copied():
    """Each file or folder of the repository that it copies, and where to."""
    for word, argument in instructions():
        if word == "COPY" and "--from=" not in argument:
            *sources, target = (part for part in shlex.split(argument) if not part.startswith("--"))
            yield from ((source, target + source if target.endswith("/") else target) for source in sources)


def uploads(path):
    return not _NOT_UPLOADED.match_file(path)


def _account():
    """The image's user and a Python that they can run, if we are root; otherwise whoever we are."""
    user, group = map(int, last("USER").split(":"))
    name = f"python{sys.version_info.major}.{sys.version_info.minor}"
    for python in (
        filter(None, (sys.executable, shutil.which(name, path=_BASE_PATH))) if os.geteuid() == 0 else ()
    ):
        account = {"user": user, "group": group, "extra_groups": []}
        readable = f"import os; os.listdir({sysconfig.get_path('purelib')!r})"
        try:
            subprocess.run([python, "-c", readable], **account, check=True, capture_output=True, cwd="/")
        except (OSError, subprocess.CalledProcessError):
            continue
        return python, account
    return sys.executable, {}


class Image:
    """The wheel is built from the copied files alone. Its dependencies are those that the tests have."""

    def __init__(self, root):
        self.root = root
        for source, target in copied():
            self.path(target).parent.mkdir(parents=True, exist_ok=True)
            if (ROOT / source).is_dir():
                shutil.copytree(
                    ROOT / source, self.path(target), ignore=shutil.ignore_patterns("__pycache__")
                )
            else:
                shutil.copy(ROOT / source, self.path(target))
        prefix = self.path(next(one for word, one in instructions() if "--from=" in one).split()[-1])
        install = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable]
        offline = ["--quiet", "--offline", "--no-cache", "--no-deps", "--no-build-isolation"]
        subprocess.run([*install, *offline, "--target", prefix, self.path("/source")], check=True)
        shutil.rmtree(self.path("/source"))
        python, self.account = _account()
        script = prefix / "bin" / "pullwright"
        # It has neither the tests' environment nor their `site`, so it is kept on loopback here.
        guard = Path(sitecustomize.__file__).read_text()
        script.write_text(f"#!{python} -S\n{guard}" + script.read_text().partition("\n")[2])
        detours = ("_PROXY", "_METADATA_HOST", "_METADATA_IP", "_METADATA_ENDPOINT")
        self.environment = {name: one for name, one in os.environ.items() if name.upper().endswith(detours)}
        self.environment["PYTHONPATH"] = f"{prefix}:{sysconfig.get_path('purelib')}"
        for name, _, value in (pair.partition("=") for pair in shlex.split(last("ENV"))):
            self.environment[name] = f"{root}{value}".replace("$PATH", _BASE_PATH)
        data = Path(self.environment["PULLWRIGHT_DATA_DIR"])
        data.mkdir(parents=True)
        if self.account:
            os.chown(data, self.account["user"], self.account["group"])
        self.command = json.loads(last("CMD"))

    def path(self, inside):
        return self.root / inside.lstrip("/")
