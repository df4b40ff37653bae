import random

import pytest

from bot.config.mirror.schema import load_mirror
from bot.config.mirror.transforms import Rewrite
from bot.mirror.content import Irreversible, Untransformable, lines_of, survives
from bot.mirror.layout import settings_digest
from bot.mirror.transforms import rewriting
from bot.mirror.transforms.rewriting import Rewriter
from bot.model.mirror import Refusal
from bot.model.problems import InvalidFile

DROP = {"pattern": r"^.*# private\n", "to": ""}
HEADER = {"pattern": r"\A", "to": "# Licence\n"}
TODO = {"pattern": r"TODO\((?P<who>\w+), b/\d+\)", "to": "TODO(${who})"}
CODE = "a = 1\nb = 2\nkey = 7  # private\nc = 3\nd = 4\n# TODO(kim, b/1)\ne = 5\n"


def rewriter(rule):
    return Rewriter(Rewrite(**rule))


@pytest.mark.parametrize(
    ("rule", "text", "expected"),
    [
        (DROP, "a\nb # private\nc\n", "a\nc\n"),
        (HEADER, "a\nb\n", "# Licence\na\nb\n"),
        (HEADER, "a\0", "a\0"),
        (TODO, "TODO(kim, b/1) TODO(lee, b/2)", "TODO(kim) TODO(lee)"),
        ({"pattern": r"\z", "to": "$$end"}, "a\n", "a\n$end"),
        ({"pattern": "(?s)<.*?>", "to": ""}, "a<\n>b", "ab"),
        ({"pattern": r"\s+", "to": "_", "by_line": True}, "a b\n c", "a_b\n_c"),
        ({"pattern": "a", "to": "b", "first_only": True}, "aa\na", "ba\na"),
        ({"pattern": "a", "to": "b", "first_only": True, "by_line": True}, "aa\na", "ba\nb"),
        ({"pattern": "a", "to": "b", "ignore": "#.*", "by_line": True}, "#a\na", "#a\nb"),
        ({"pattern": "x*", "to": "-"}, "é", "-é-"),
    ],
)
def test_a_rewrite_replaces_its_matches(rule, text, expected):
    assert rewriter(rule).forward(text.encode()) == expected.encode()


@pytest.mark.parametrize(("text", "cause"), [(b"a # private\r\n", "CRLF"), (b"caf\xe9 # private\n", "UTF-8")])
def test_a_rewrite_that_would_miss_a_line_because_of_how_it_was_saved_stops(text, cause):
    with pytest.raises(Untransformable, match=cause):
        rewriter(DROP).forward(text)


def test_a_rewrite_has_a_limit_on_time(monkeypatch):
    monkeypatch.setattr(rewriting, "MAX_SECONDS", -1)
    with pytest.raises(Untransformable, match="takes over"):
        rewriter({"pattern": "a(.*b)?", "to": ""}).forward(b"aaa")


@pytest.mark.parametrize("rule", [DROP, HEADER, TODO, {"pattern": r"b = 2\n.*\n", "to": "b = 0\n"}])
def test_any_edit_to_a_rewritten_file_comes_back_exactly_or_is_refused(rule):
    step, chance, merged = rewriter(rule), random.Random(1), 0
    for _ in range(150):
        lines = lines_of(step.forward(CODE.encode()))
        at = chance.randrange(len(lines) + 1)
        choices = [b"new = 0\n", b"x  # private\n", b"no end", *lines]
        lines[at : at + chance.randrange(3)] = chance.sample(choices, chance.randrange(3))
        try:
            result = step.backward(CODE.encode(), b"".join(lines))
        except Irreversible:
            continue
        assert step.forward(result) == b"".join(lines)
        merged += survives(step.private(CODE.encode()), step.private(result))
    assert merged > 50


def test_pull_requests_keep_what_rewrites_hide_and_are_refused_where_they_touch_it(empty):
    rules = [{"rewrite": rule} for rule in (DROP, TODO, HEADER)]
    empty.configure(transforms=[*rules, {"verify": {"no_match": "eval"}}])
    world = empty.start({"a.py": CODE})
    public = world.public.files()["a.py"]
    assert public == "# Licence\na = 1\nb = 2\nc = 3\nd = 4\n# TODO(kim)\ne = 5\n"
    for number, files in enumerate(
        [
            {"a.py": public.replace("Licence", "Mine")},
            {"a.py": public.replace("TODO(kim)", "TODO(kim): soon")},
            {"a.py": public + "x  # private\n"},
            {"a.py": public + "eval\n"},
            {"new.py": "no_header = 1\n"},
        ],
        2,
    ):
        error = world.refused(Refusal.ROUND_TRIP, world.mirror.import_pull, world.pull(number, files))
        assert next(iter(files)) in error.public_reason

    world.land(world.pull(1, {"a.py": public.replace("a = 1", "a = 9"), "new.py": "# Licence\nf = 6\n"}))
    assert world.internal.files() == {"a.py": CODE.replace("a = 1", "a = 9"), "new.py": "f = 6\n"}


def test_files_are_allowed_copied_moved_and_removed_in_both_directions(empty):
    transforms = [
        {"copy": {"internal": "LICENSE", "public": "pkg/LICENSE"}},
        {"move": {"internal": "README.oss", "public": "README", "overwrite": True}},
        {"move": {"internal": "src", "public": "tests", "paths": "*_test.py"}},
        {"remove": "*.tmp"},
        {"rename": {"internal": ".oss.bzl", "public": ".bzl", "suffix": True}},
    ]
    empty.configure(include=["LICENSE", "README*", "src"], transforms=transforms)
    names = [
        "LICENSE",
        "README",
        "README.oss",
        "src/a.py",
        "src/a_test.py",
        "src/x.tmp",
        "other/LICENSE",
        "other/src/b.py",
    ]
    world = empty.start({name: name for name in names})
    assert world.public.files() == {
        "LICENSE": "LICENSE",
        "pkg/LICENSE": "LICENSE",
        "README": "README.oss",
        "src/a.py": "src/a.py",
        "tests/a_test.py": "src/a_test.py",
    }
    refused = [
        {"pkg/LICENSE": "one"},
        {"README": None},
        {"src/y.tmp": ""},
        {"top": ""},
        {"src/b_test.py": ""},
    ]
    for number, files in enumerate([*refused, {"LICENSE": "one", "pkg/LICENSE": "two"}], 2):
        error = world.refused(Refusal.ROUND_TRIP, world.mirror.import_pull, world.pull(number, files))
        assert next(iter(files)) in error.public_reason

    world.land(
        world.pull(
            1, dict.fromkeys(["LICENSE", "pkg/LICENSE", "README", "tests/b_test.py", "src/c.bzl"], "new")
        )
    )
    changed = {name for name, text in world.internal.files().items() if text != name}
    assert changed == {"LICENSE", "README.oss", "src/b_test.py", "src/c.oss.bzl"}

    for private in ("README", "src/x.tmp", "other/LICENSE"):
        world.internal.commit({private: "plans", "src/a.py": private}, "Tell of the plans")
    assert [commit.subject for commit in world.mirror.export().commits] == ["Internal change"] * 3


def test_a_binary_file_with_a_text_to_replace_stops_the_export(empty):
    transforms = [{"rewrite": HEADER}, {"replace": {"internal": "secret", "public": "x"}}]
    empty.configure(transforms=transforms)
    world = empty.start({"a.bin": "\0"})
    pull = world.pull(1, {"b.bin": "\0secret"})
    world.refused(Refusal.ROUND_TRIP, world.mirror.import_pull, pull)
    world.internal.commit({"a.bin": "\0secret"})
    assert "a.bin: a binary file" in str(world.refused(Refusal.LEAK, world.mirror.export))


def test_a_zero_byte_does_not_carry_a_line_past_the_rewrite_that_drops_it(empty):
    transforms = [{"rewrite": HEADER}, {"rewrite": {"pattern": r"^.*# private\n", "to": ""}}]
    empty.configure(transforms=transforms)
    world = empty.start({"a.bin": "\0"})
    world.internal.commit({"a.bin": "\0\nkey = 1  # private\n"})
    assert "a.bin: a binary file" in str(world.refused(Refusal.LEAK, world.mirror.export))
    world.configure(transforms=transforms, binary_matches="ignore")
    assert len(world.mirror.export().commits) == 1


def test_each_setting_that_changes_the_public_tree_changes_the_digest(empty):
    move, digests = {"internal": "a", "public": "b"}, set()
    steps = [{"move": move}, {"copy": move}, {"move": {**move, "paths": "x"}}, {"remove": "a"}]
    steps += [{"rewrite": DROP}, {"rewrite": {**DROP, "first_only": True}}]
    cases = [{}, {"include": "a"}, {"glob_syntax": "copybara"}, {"export_submodules": False}]
    for settings in (cases := [*cases, *({"transforms": [step]} for step in steps)]):
        empty.configure(**settings)
        digests.add(settings_digest(load_mirror(empty.file)))
    assert len(digests) == len(cases)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"include": []}, "include"),
        ({"include": None}, "include"),
        ({"transforms": [{"remove": []}]}, "remove"),
        ({"transforms": [{"rewrite": {"pattern": "(a)", "to": "${2}"}}]}, "no group `2`"),
        ({"transforms": [{"rewrite": {"pattern": "(a)", "to": r"\1"}}]}, "write a group as"),
        ({"transforms": [{"rewrite": {"pattern": "(?=a)", "to": ""}}]}, "look-around"),
        ({"glob_syntax": "copybara", "internal_only": "corp/"}, "a folder as"),
    ],
)
def test_a_transform_that_would_not_do_what_it_seems_to_is_refused(empty, settings, message):
    empty.configure(**settings)
    with pytest.raises(InvalidFile, match=message):
        load_mirror(empty.file)
