from tests.mirror.copybara import Copybara
from tests.mirror.world import BLOCK, CORE, FILES, SETTINGS, Bare
from tests.support.programs import program

GROUPS = {"internal": "//third_party/${name}:${target}", "public": "@${name}//:${target}"}
NAMES = {"name": "[a-z]+", "target": "[a-z_]+"}
HISTORY = [
    {"lib/more.py": BLOCK + "import corp.widgets.a, corp.widgets.b\n" + BLOCK, "notes.txt": "corp.widgets\n"},
    {"run.sh": ("100755", "#!/bin/sh\n"), "lib/link.py": ("120000", "core.py"), "empty": ""},
    {"corp/only.txt": "corp.example\n"},
    {"lib/dos.py": (BLOCK + "corp.widgets\nno end").replace("\n", "\r\n"), "data.bin": "\0\1\udcff\udcfe"},
    {"BUILD": 'deps = ["//third_party/numpy:core", "//third_party/X:y"]\n', "sp ace/é.py": "corp.widgets\n"},
    {"lib/core.py": ("100755", CORE)},
    {"lib/core.py": None, "lib/deep/er/core.py": CORE, "lib/link.py": None, "README.md": None},
    {"lib/inline.py": "a\nb  # BEGIN-INTERNAL x END-INTERNAL\nc\n", "/other/x": "corp.example\n"},
]


def test_exports_give_copybaras_trees_and_its_repository_is_taken_over(empty):
    world, theirs = empty, Bare(empty.root / "theirs.git")
    more = 'core.replace("{internal}", "{public}", regex_groups = {0}),'.format(NAMES, **GROUPS)
    copybara = Copybara(
        program("copybara", "copybara"), world.root / "copybara", world.internal.path, theirs.path, more
    )
    transforms = [*SETTINGS["transforms"], {"replace": {**GROUPS, "groups": NAMES}}]
    world.configure(transforms=transforms)
    world.start(FILES)
    for files in HISTORY:
        world.internal.commit(files)
    world.mirror.export()
    copybara.export(init=True)

    trees = [side.git("log", "--format=%T", "main").split() for side in (world.public, theirs)]
    assert world.public.files() == theirs.files()
    assert trees[0] == trees[1]
    assert len(trees[0]) == len(HISTORY)
    assert "@numpy//:core" in world.public.files()["BUILD"]

    world.configure(transforms=transforms, public={"url": "theirs.git"})
    world.internal.commit({"after": "the takeover\n"})
    assert len(world.mirror.export().commits) == 1
