"""Two bare repositories, and the people who work in them with ordinary git."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

from bot.config.mirror.schema import load_mirror
from bot.git.repository import environment
from bot.mirror import Mirror, MirrorError, PullChange

FOLDER = "third_party/widgets"
SETTINGS = {
    "internal_only": ["corp/**"],
    "public_only": [".github/**"],
    "transforms": [
        {"strip": {"begin": "BEGIN-INTERNAL", "end": "END-INTERNAL"}},
        {"replace": {"internal": "corp.widgets", "public": "widgets", "paths": ["*.py"]}},
        {"move": {"internal": "lib", "public": "src"}},
    ],
    "forbid": [r"corp\.example"],
}
BLOCK = "# BEGIN-INTERNAL\nHOST = 'db.corp.example'\n# END-INTERNAL\n"
PUBLIC_CORE = "import widgets\n" + "".join(f"line{n} = {n}\n" for n in range(1, 13))
CORE = PUBLIC_CORE.replace("widgets", "corp.widgets").replace("line4 ", BLOCK + "line4 ")
FILES = {"lib/core.py": CORE, "README.md": "Widgets\n", "corp/deploy.txt": "deploy.corp.example\n"}
ENGINEER = "Engineer <engineer@company.test>"
OUTSIDER = "Outsider <outsider@home.test>"


def git(where, *args, stdin=None):
    env = environment({"safe.directory": "*"}) | {"GIT_COMMITTER_NAME": "Maintainer"}
    done = subprocess.run(["git", "-C", where, *args], input=stdin, capture_output=True, env=env)
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout).removesuffix("\n")


class Bare:
    def __init__(self, path, prefix=""):
        self.path, self.prefix = Path(path), prefix
        self._blobs = {}
        if not self.path.exists():
            self.path.mkdir(parents=True)
            self.git("init", "--quiet", "--bare", "--template=", "--initial-branch=main")

    def git(self, *args, stdin=None):
        return git(self.path, *args, stdin=stdin)

    def refs(self):
        return dict(
            row.split() for row in self.git("for-each-ref", "--format=%(refname) %(objectname)").splitlines()
        )

    def tip(self, ref="main"):
        return self.git("rev-parse", ref)

    def commit(self, files, message="Change", *, ref="refs/heads/main", on=None, author=ENGINEER, merge=None):
        """`files` maps a path to its text, (mode, text) or None. A leading / leaves the mirrored folder."""
        if not on and (
            (self.path / ref).is_file() or ((self.path / "packed-refs").exists() and ref in self.refs())
        ):
            on = ref
        text = os.fsencode(message)
        stream = [b"commit %s\nmark :1\nauthor %s 1700000000 +0100\n" % (ref.encode(), author.encode())]
        stream += [b"committer Maintainer <maintainer@company.test> 1700000000 +0000\n"]
        stream += [b"data %d\n%s\n" % (len(text), text)]
        stream += [f"{word} {c}^0\n".encode() for word, c in (("from", on), ("merge", merge)) if c]
        for path, value in sorted(files.items(), key=lambda item: item[1] is not None):
            full = os.fsencode(path[1:] if path.startswith("/") else self.prefix + path)
            name = b'"%s"' % b"".join(b"\\%03o" % byte for byte in full)
            mode, content = value if isinstance(value, tuple) else ("100644", value)
            if content is None:
                stream.append(b"D %s\n" % name)
            elif mode == "160000":
                stream.append(b"M 160000 %s %s\n" % (content.encode(), name))
            else:
                raw = os.fsencode(content)
                stream.append(b"M %s inline %s\ndata %d\n%s\n" % (mode.encode(), name, len(raw), raw))
        return self.git("fast-import", "--quiet", "--force", stdin=b"".join([*stream, b"\nget-mark :1\n"]))

    def files(self, revision="main"):
        """The same form as `commit` takes."""
        rows = self.git("ls-tree", "-r", "-z", f"{revision}:{self.prefix}").split("\0")[:-1]
        entries = [(*row.partition("\t")[0].split(), row.partition("\t")[2]) for row in rows]
        self._read_blobs({oid for _, kind, oid, _ in entries if kind == "blob"} - self._blobs.keys())
        files = {}
        for mode, kind, oid, path in entries:
            content = self._blobs[oid] if kind == "blob" else oid
            files[path] = content if mode == "100644" else (mode, content)
        return files

    def _read_blobs(self, oids):
        wanted = "".join(f"{oid}\n" for oid in oids)
        batch = os.fsencode(self.git("cat-file", "--batch", stdin=wanted.encode())) if oids else b""
        for oid in oids:
            header, _, batch = batch.partition(b"\n")
            size = int(header.split()[2])
            self._blobs[oid], batch = os.fsdecode(batch[:size]), batch[size + 1 :]

    def show(self, form, revision="main"):
        return self.git("log", "-1", f"--format={form}", revision).strip()

    def subjects(self, revision="main"):
        return self.git("log", "--first-parent", "--reverse", "--format=%s", revision).splitlines()

    def everything(self):
        """Every object in the repository, reachable or not."""
        return self.git("cat-file", "--batch-all-objects", "--batch")

    def hook(self, name, script):
        path = self.path / "hooks" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path


class World:
    def __init__(self, root):
        self.root = root
        self.file = root / "mirror.yaml"
        self.public = Bare(root / "public.git")
        self.internal = Bare(root / "internal.git", FOLDER + "/")
        self.configure()

    def configure(self, **settings):
        sides = {"public": {"url": "public.git"}, "internal": {"url": "internal.git", "path": FOLDER}}
        self.file.write_text(yaml.safe_dump({"version": 1, **sides, **SETTINGS, **settings}))

    def open(self, cache="cache", **options):
        return Mirror(load_mirror(self.file), self.root / cache, **options)

    @property
    def mirror(self):
        return self.open()

    def start(self, files=FILES):
        self.internal.commit(
            {**files, "/other/secret.txt": "elsewhere at corp.example\n"}, "Old corp.example work"
        )
        self.mirror.export(init=True)
        return self

    def pull(self, number, files, message="Improve widgets", *, on="main", author=OUTSIDER, **fields):
        ref = f"refs/pull/{number}/head"
        commit = self.public.commit(files, message, ref=ref, on=on, author=author)
        return PullChange(number, commit, ref, **{"origin": "outsider:fix", **fields})

    def land(self, pull):
        self.mirror.import_pull(pull)
        return self.mirror.export()

    def landings(self):
        """The pull requests that have landed, newest first, as a server that knows no commit is told."""
        return self.mirror.recent("0" * 40)[1].landed

    def refused(self, kind, action, *args, **options):
        """Checks that a call is refused, pushes nothing, and gives a public reason with nothing internal."""
        before = self.public.refs(), self.internal.refs()
        with pytest.raises(MirrorError) as caught:
            action(*args, **options)
        assert caught.value.kind == kind, caught.value
        assert (self.public.refs(), self.internal.refs()) == before
        for private in ("corp.", "third_party", "lib/", "INTERNAL", str(self.root)):
            assert private not in caught.value.public_reason
        return caught.value
