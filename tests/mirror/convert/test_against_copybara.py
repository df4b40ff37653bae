"""Each file in `configs/` is run by real Copybara, and converted. The two must give the same trees."""

import shutil
import subprocess
from pathlib import Path

import pytest

from bot.config.mirror.schema import load_mirror
from bot.mirror import Mirror
from tests.mirror.copybara import environment
from tests.mirror.world import BLOCK, ENGINEER, FOLDER, OUTSIDER, Bare
from tests.support.controls import invoke
from tests.support.programs import program

pytestmark = pytest.mark.xdist_group("convert")

HERE = Path(__file__).parent
NAMES = sorted(path.stem for path in (HERE / "configs").glob("*.sky") if ".bara" not in path.name)
CODE = (
    f"import corp.widgets, corp.widgets.more\n{BLOCK}import corp.widgets  # keep\n"
    "key = 'hunter2'  # private\na = 1\n\nb = 2  # TODO(kim, b/12) é\n"
)
TODOS = (
    "TODO(kim): a (b) NOTE (kim, b/12) C++( kim ,lee)\nTODO() TODO( ) TODO  (kim) TODO(kim\n)\r\n"
    "TODO(two words) TODO(two words, kim ) TODO(kim, two words) TODO(a b,c d) TODO(,kim) xTODO(f(é))\r\n"
    "TODO(, kim ) TODO( ,) TODO(a b,) TODO(a b, ) TODO(\t)\n"
)
PLAIN = "LICENSE OWNERS README.md README.public.md docs/OWNERS docs/guide.md docs/roadmap.md corp/deploy.txt"
FIRST = {
    **{name: f"{name}\nlast line\n" for name in [*PLAIN.split(), "/legal/NOTICE", "/top.md", "odd [1]/a b"]},
    **dict.fromkeys(["lib/core.py", "lib/core_test.py", "lib/deep/er.py"], CODE),
    **dict.fromkeys(["BUILD", "lib/BUILD"], 'deps = ["//third_party/numpy:core", "//third_party/X:y"]\n'),
    **dict.fromkeys(["todo/scrubbed", "todo/replaced"], TODOS),
    "lib/api.h": "int a; /* secret\n*/ int b;\n// corp.widgets\n",
    "notes.txt": f'{BLOCK}$HOME \\"é\\"  "',
    "lib/link.py": ("120000", "core.py"),
    "run.sh": ("100755", "#!/bin/sh\n"),
    "data.bin": "\0\1\udcff",
    "module": ("160000", "1" * 40),
}
LATER = [
    ({"lib/core.py": CODE + "c = 3\n", "lib/empty.py": ""}, "Plans\n\nPUBLIC: Add c\n\nSecret=1", ENGINEER),
    ({"lib/dos.py": CODE.replace("\n", "\r\n"), "LICENSE": "New\n"}, "Plans", "Other <other@company.test>"),
    ({"lib/deep/er.py": None, "lib/deep/est.py": CODE, "README.md": "2\n"}, "PUBLIC: Rename", OUTSIDER),
]


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    """A folder for each configuration, whose repository has one commit of its own and then Copybara's."""
    copybara, root = program("copybara", "copybara"), tmp_path_factory.mktemp("convert")
    origin, commands = Bare(root / "origin.git", FOLDER + "/"), []
    first = origin.commit(FIRST)
    for files, message, author in LATER:
        origin.commit(files, message, author=author)
    origin.git("tag", "--message=Release", "v1.0.0", "main")
    origin.commit({"README.md": "3\n"}, "PUBLIC: Draft", ref="refs/heads/topic", on="main", author=OUTSIDER)
    origin.commit({"README.md": "3\n"}, "PUBLIC: Merge the draft", merge="topic")
    for name in NAMES:
        folder = shutil.copytree(HERE / "configs", root / name)
        Bare(folder / "theirs.git").commit({".github/ci.yml": "on: push\n"})
        sides = f'ORIGIN = "file://{origin.path}"\nDESTINATION = "file://{folder}/theirs.git"\n'
        (folder / "sides.bara.sky").write_text(sides)
        sky = shutil.copy(folder / f"{name}.sky", folder / "copy.bara.sky")
        command = f"migrate\n{sky}\ndefault\n{{}}--ignore-noop\n--nologging\n--output-root\n{root}/cache"
        commands += [command.format(f"{first}\n--init-history\n--force\n"), command.format("")]
    jar = copybara.parents[1] / "share/copybara/copybara_deploy.jar"
    java = [copybara.with_name("java"), "-XX:TieredStopAtLevel=1", "-cp", jar, HERE / "Batch.java"]
    done = subprocess.run([*java, *commands], env=environment(copybara, root), capture_output=True, text=True)
    errors = [line for line in done.stderr.splitlines() if "ERROR" in line]
    assert done.stdout.count("exit 0") == len(commands), errors or done.stderr[-3000:]
    return root


@pytest.mark.parametrize("name", NAMES)
def test_a_converted_file_carries_on_from_copybara_and_gives_its_trees(migrated, name):
    folder = migrated / name
    theirs, file = Bare(folder / "theirs.git"), folder / "mirror.yaml"
    invoke({}, "mirror", "convert", folder / "copy.bara.sky", "-o", file)
    invoke({}, "mirror", "verify", file, "--cache-dir", folder / "cache")
    form = "--format=%T %an %ae %B" if name == "messages" else "--format=%T"

    def history():
        lines = theirs.git("log", form, "main").splitlines()
        return [line for line in lines if line and not line.startswith(("GitOrigin-", "Pullwright-"))]

    expected, commits = history(), theirs.git("rev-list", "--reverse", "main").split()
    assert len(commits) > 2
    theirs.git("update-ref", "refs/heads/main", commits[1])
    mirror = Mirror(load_mirror(file), folder / "new cache")
    (mirror.follow if name.startswith("vendored") else mirror.export)()
    assert history() == expected
