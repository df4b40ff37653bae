"""A glob means what its writer meant, or is refused."""

import re

import pytest

from bot.config.mirror.globs import Globs, check_mirror_glob
from bot.config.mirror.schema import load_mirror
from bot.mirror import Refusal
from bot.model.problems import InvalidFile
from tests.mirror.world import FOLDER, SETTINGS


@pytest.mark.parametrize(
    ("globs", "inside", "outside"),
    [
        ("corp/**.py", "corp/a.py corp/x/y/a.py", "a.py corp/a.txt x/corp/a.py"),
        ("**_test.cc", "a_test.cc x/y/a_test.cc", "a.cc"),
        ("**internal/**", "internal/a x/my_internal/y/a", "internals/a"),
        ("a/b**c", "a/bc a/b/c a/bx/y/zc", "a/c"),
        ("**/*.{key,pem}", "a.key x/a.pem", "a.keypem"),
        ("{corp,x/{a,b}}/**.{c,h}", "corp/y/a.c x/b/a.h", "x/c/a.c"),
        ("BUILD{,.bazel}", "BUILD x/BUILD.bazel", "BUILDER"),
        ("{{name}}/**", "{{name}}/a", "other/a"),
        ("a[{]b", "a{b", "ab"),
        ("./secret/**", "secret/a", "x/secret/a"),
        (f"{FOLDER}/secret/**", "secret/a", "x/secret/a a"),
        (f"//{FOLDER}/*.key", "a.key", "x/a.key"),
        (f"/{FOLDER}/**.key", "a.key x/a.key", "a"),
        ("third_party/*/secret", "secret/a", "a"),
        ("**/widgets/secret/**", "secret/a x/widgets/secret/a", "a"),
        (f"./{FOLDER}/a", f"{FOLDER}/a", "a"),
        ("third_party/** widgets", "third_party/a x/widgets", "a"),
        ("corp/** !corp/**.{md,txt}", "corp/x/a.py", "corp/x/a.md"),
    ],
)
def test_a_glob_matches_what_its_writer_meant(globs, inside, outside):
    matcher = Globs([check_mirror_glob(glob) for glob in globs.split()], FOLDER)
    assert [path for path in f"{inside} {outside}".split() if matcher.match(path)] == inside.split()


@pytest.mark.parametrize(
    ("glob", "advice"),
    [
        ("*.{key", "no partner"),
        ("pem}", "no partner"),
        (r"corp\secret", "separate folders"),
        (r"corp\**", "separate folders"),
        (r".*\.key$", "regular expression"),
        ("(a|b)/**", "regular expression"),
        ("corp/...", "write **"),
        ("../corp/**", "plain path"),
        ("corp//a", "plain path"),
        ("//corp:all", "Bazel"),
        ("corp/**, keys/**", "own item"),
        ("*.key,*.pem", "own item"),
        (" corp/**", "no space"),
        ("v{1..3}", "range"),
        ("{a,b}" * 30, "split it"),
    ],
)
def test_a_glob_that_would_match_less_than_it_seems_to_is_refused(glob, advice):
    with pytest.raises(ValueError, match=re.escape(advice)):
        check_mirror_glob(glob)


def test_every_key_reads_globs_alike(world):
    strip = {"strip": {"begin": "<<", "end": ">>", "paths": [f"{FOLDER}/lib/**.{{c,h}}"]}}
    replace = {"replace": {"internal": "inner", "public": "outer", "paths": ["lib/**.{c,h}"]}}
    world.configure(
        internal_only=[f"{FOLDER}/corp/**.txt"],
        public_only=["ci/**.{yml,yaml}"],
        allow_hidden_unicode=["text/**.{po,pot}"],
        transforms=[strip, replace, *SETTINGS["transforms"]],
    )
    world.internal.commit({"lib/x/a.h": "inner\n<< zeus >>\n", "corp/x/a.txt": "zeus", "ci/x/a.yml": "zeus"})
    world.land(world.pull(1, {"text/x/he.po": "\u202b\n"}))
    assert world.public.files()["src/x/a.h"] == "outer\n"
    assert "zeus" not in world.public.everything()


def test_a_glob_that_fits_from_the_root_and_from_the_folder_is_refused(world):
    world.internal.commit({f"{FOLDER}/tests/a": "zeus\n"})
    world.configure(internal_only=["corp/**", f"{FOLDER}/tests/**"])
    world.mirror.export()
    world.internal.commit({"tests/a": "a\n"})
    assert "`./tests/**`" in str(world.refused(Refusal.SETTINGS, world.mirror.export))
    world.configure(internal_only=["corp/**", f"./{FOLDER}/tests/**"])
    world.mirror.export()
    assert "tests/a" in world.public.files()
    assert "zeus" not in world.public.everything()

    world.configure(internal_only=[f"{FOLDER}/**"])
    with pytest.raises(InvalidFile, match="whole mirrored folder"):
        load_mirror(world.file)
