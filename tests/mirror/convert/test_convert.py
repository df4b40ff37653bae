import json
import random
from itertools import product

import pytest
import yaml

from bot.config.mirror.copybara_globs import CopybaraGlobs
from bot.mirror.content import bytes_pattern
from bot.mirror.convert import calls, globs
from bot.mirror.convert.conversion import Choices, convert
from bot.mirror.convert.workflows import WhichWorkflow
from bot.model.problems import InvalidFile
from tests.support.controls import invoke

LIBRARY = """\
IN, OUT = "https://git.test/in.git", "https://git.test/out.git"
def flow(*transformations, **more):
    settings = dict(name = "default", origin = git.origin(url = IN, ref = "main"), mode = "ITERATIVE")
    settings.update(destination = git.destination(url = OUT, push = "main"))
    settings.update(authoring = authoring.pass_thru(new_author("Team <team@project.test>")))
    settings.update(more)
    core.workflow(transformations = list(transformations), **settings)
def back(*transformations, **more):
    to = git.github_pr_destination(url = "git@git.test:in")
    origin = git.github_pr_origin(url = OUT, required_labels = ["ready"])
    flow(name = "pr", mode = "CHANGE_REQUEST", origin = origin, destination = to, *transformations)
"""
LOAD = 'load("library", "IN", "OUT", "back", "flow")\n'


@pytest.fixture
def sky(tmp_path):
    def write(text):
        (tmp_path / "library.bara.sky").write_text(LIBRARY)
        (tmp_path / "copy.bara.sky").write_text(LOAD + text + "\n")
        return tmp_path / "copy.bara.sky"

    return write


def test_everything_without_an_equivalent_is_named_with_its_line_and_nothing_is_written(sky, tmp_path):
    named = {
        'buildozer.modify(target = "a:b", commands = [])': "buildozer.modify has no equivalent",
        "core.dynamic_transform(impl = lambda ctx: ctx.read_path(None))": "uses `read_path`",
        'core.transform([patch.apply(patches = ["a"])], reversal = [])': "patch.apply",
        'core.move("${a}", "b/${a}", regex_groups = {"a": ".*"})': "`regex_groups`",
        'core.replace("${a}${a}", "", {"a": "x"}, repeated_groups = True)': "repeats",
        'core.replace("${a}", "", {"a": "(?=x)"})': "bad regular expression",
        'core.replace("a", 1)': "needs a str for `after`",
        'core.remove(glob(["a/**"], ["**.h"]) + glob(["a/b/**"], ["**.c"]))': "reach into each other",
        'core.remove(glob(["{a"]))': "not closed",
        'metadata.map_references(before = "b/${reference}", after = "#${reference}")': "map_references",
        'metadata.map_author({"kim": "Kim <kim@project.test>"})': "by name",
        'metadata.verify_match("PUBLIC")': "without `verify_no_match`",
    }
    lines = "".join(f"{call},\n" for call in named)
    file = sky(f"flow(\n{lines}origin = git.origin(url = IN, submodules = 'YES'))")
    result = invoke({}, "mirror", "convert", file, "-o", tmp_path / "m.yaml", "--json", status=1)
    problems = json.loads(result.stdout)["problems"]
    for line, (problem, text) in enumerate(zip(problems, [*named.values(), "submodules"], strict=True), 3):
        assert problem["line"] == line
        assert text in problem["message"]
        assert f"copy.bara.sky:{line}: {problem['message']}" in result.stderr
    assert not (tmp_path / "m.yaml").exists()


def test_the_file_is_commented_ends_with_its_proof_and_replaces_no_other(sky, tmp_path):
    file, output = sky('flow(\ncore.move("a", "b"), metadata.add_header("x"))'), tmp_path / "m.yaml"
    assert invoke({}, "mirror", "convert", file, "-o", output).stdout.endswith(f"mirror verify {output}\n")
    assert "  # copy.bara.sky:3, core.move\n  - move: {internal: a, public: b}\n" in output.read_text()
    assert "#   copy.bara.sky:3: metadata.add_header adds text" in output.read_text()
    output.write_text("mine")
    assert "--force" in invoke({}, "mirror", "convert", file, "-o", output, status=1).stderr
    assert output.read_text() == "mine"


VENDOR = 'core.move("", "x"), destination_files = glob(["x/**"])'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('flow(core.move("a", "b"))\nback(core.move("b", "a"))', {"import_to": "review"}),
        ('flow(mode = "SQUASH")', {"squash": {"title": "Project import", "changes": "hide"}}),
        (
            'flow(metadata.squash_notes("Sync\\n", show_author = False), mode = "SQUASH")',
            {
                "squash": {"title": "Sync", "changes": "subjects"},
                "authors": {"default": "Team <team@project.test>"},
            },
        ),
        (
            'flow(destination = git.github_pr_destination(url = OUT, title = "Sync", body = "${X}"))',
            {"export_to": "pull_request", "pull_request": {"title": "Sync"}},
        ),
        (
            'flow(metadata.replace_message("$1"))',
            {"messages": {"rewrite": [{"pattern": r"(?s)\A.*", "to": "$$1"}], "merged_commits": False}},
        ),
        ("flow(origin = git.origin(url = IN, first_parent = False))", {"messages": None}),
        # Applied to each message instead of the list, this scrubber would remove nothing.
        (
            'flow(metadata.squash_notes("Sync"), metadata.scrubber("^  - .*zeus.*"), mode = "SQUASH")',
            {"squash": {"title": "Sync", "changes": "hide"}},
        ),
        (
            'flow(metadata.squash_notes("Sync", use_merge = False), mode = "SQUASH")',
            {"squash": {"title": "Sync", "changes": "hide"}},
        ),
        (
            f'flow({VENDOR}, destination = git.gerrit_destination(url = OUT, fetch = "main"))',
            {"source_of_truth": "public", "import_to": "review"},
        ),
        (
            'flow(core.transform([core.replace("a.", "no")], reversal = []), '
            'core.verify_match("b", None, True))',
            {"transforms": [{"rewrite": {"pattern": r"a\.", "to": "no", "by_line": True}}], "forbid": ["b"]},
        ),
        (
            f'flow(core.dynamic_transform(lambda ctx: ctx.set_message("Sync")), mode = "SQUASH", '
            f'origin = git.origin(url = IN, ref = "{"a" * 40}"))',
            {
                "squash": {"title": "Sync", "changes": "hide"},
                "internal": {"url": "https://git.test/in.git", "pin": "a" * 40},
            },
        ),
        (f"flow({VENDOR})", {"source_of_truth": "public"}),
        # `follow` would pass on what the scrubber removes.
        (
            f'flow(metadata.scrubber("a"), {VENDOR})',
            {"source_of_truth": None, "public_only": ["**", "!x/**"]},
        ),
        (
            'flow(origin_files = glob(["a"] if type(glob([])) == "glob" and 3 - (1 - 1) - 3 == 0 else []))',
            {"include": ["a"]},
        ),
    ],
)
def test_a_workflow_becomes_these_settings(sky, text, expected):
    settings = yaml.safe_load(convert(sky(text), Choices()).text)
    assert {key: settings.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("ask_for_confirmation = True", "asks before each push"),
        ('destination = git.gerrit_destination(url = OUT, fetch = "main")', "opens a review"),
    ],
)
def test_a_persons_look_before_an_export_is_never_dropped(sky, argument, cause):
    (problem,) = convert(sky(f"flow({argument})"), Choices()).problems
    assert cause in problem.message


VARYING = {
    "ctx.set_message(ctx.message.upper())": "uses `message`",
    'if ctx.find_label("A") == "yes": core.fail_with_noop("")': "uses `find_label`",
    'if ctx.find_label("A"): ctx.run(core.remove(["a"]))': "something else for a label",
    'if ctx.find_label("A") and not ctx.find_label("B"): core.fail_with_noop("")': "something else",
    'if not ctx.find_label("A"): core.fail_with_noop("")': "stops every change",
    'if ctx.find_label("FLAG_A"): core.fail_with_noop("")': "not in the commit's own message",
    'ctx.add_label("A", "1")\n  if ctx.find_label("A"): core.fail_with_noop("")': "not in the commit's own",
    'if ctx.run(glob(["a"])): ctx.run(core.remove(["b"]))': "lists the files",
    'if ctx.run(core.move("a", "b")).is_noop: ctx.run(core.remove(["b"]))': "uses `is_noop`",
    'if ctx.new_path("a").exists(): ctx.run(core.remove(["b"]))': "uses `exists`",
    'if random.sample([0, 1], 1): ctx.run(core.remove(["b"]))': "random.sample has no equivalent",
    'ctx.write_path(ctx.new_path("a"), "%s" % NOW)': "known only when Copybara runs",
    'ctx.write_path(ctx.new_path("a"), "%s" % core.main_config_path)': "known only when Copybara runs",
    'if ctx.run(core.move("a", "b")) == ctx.success(): ctx.run(core.remove(["b"]))': "known only when",
    'if(ctx.run(core.move("a", "b")))not in[ctx.success()]: ctx.run(core.remove(["b"]))': "known only when",
    'if "{}".format(ctx.new_path("a")).endswith("a"): ctx.run(core.remove(["b"]))': "known only when",
    "ctx.set_message(str(NOW)[:4])": "known only when",
    'if type(ctx.new_path("a")) == "Path": ctx.run(core.remove(["b"]))': "known only when",
    'if new_author("A <a@b.c>") != "A <a@b.c>": ctx.run(core.remove(["b"]))': "known only when",
    "ctx.run(F)": "one dynamic transform from another",
}


def test_a_dynamic_transform_that_could_differ_between_changes_is_refused_by_its_line(sky):
    blocks = [
        f"def f{n}(ctx):\n  {body}\n" + "\n" * ("\n" not in body) + f"F{n} = core.dynamic_transform(f{n})\n"
        for n, body in enumerate(VARYING)
    ]
    steps = ", ".join(f"F{n}" for n in range(len(VARYING)))
    text = "".join(blocks) + f"F, NOW = F{len(VARYING) - 1}, datetime.now()\nflow({steps})"
    problems = convert(sky(text), Choices()).problems
    assert [(one.place.line - 2) // 4 for one in problems] == list(range(len(VARYING)))
    for problem, cause in zip(problems, VARYING.values(), strict=True):
        assert cause in problem.message


SKIP = 'def f(ctx):\n  if ctx.find_label("No"): core.fail_with_noop("")\nF = core.dynamic_transform(f)\n'


def test_a_skipped_label_is_found_where_copybara_finds_one(sky):
    (mark,) = convert(sky(f"{SKIP}flow(F)"), Choices()).config.skip_commits
    found = ["No: x", "No=x", "No  : x", "No:x", "No:/x", "No:  ", "No=//x"]
    for line in [*found, "No:", "No: ", "No://x", " No: x", "Not: x", "no: x"]:
        assert bool(bytes_pattern(f"(?m){mark}").search(f"A\n{line}\nb".encode())) == (line in found), line


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'{SKIP}flow(F, mode = "SQUASH")', "skips a whole squash"),
        (f'{SKIP}flow(F, description = str([hasattr][0](f, "a")))', "cannot be checked"),
        (f"{SKIP}flow(f)", "passed on by a loaded file's function"),
        ('flow(patch.apply(series = "series"))', "`follow` keeps local edits"),
        ('flow(destination = git.destination(url = "OVERRIDDEN"))', "give one with --public-url"),
    ],
)
def test_a_workflow_that_would_become_something_else_is_refused(sky, text, cause):
    (problem,) = convert(sky(text), Choices()).problems
    assert cause in problem.message


def test_what_an_import_will_not_do_is_noted(sky):
    text = f'{SKIP}flow(origin = git.origin(url = IN, ref = "refs/tags/v"))\nback(F)'
    notes = " ".join(note.message for note in convert(sky(text), Choices()).notes)
    assert "find_label is left out" in notes
    assert "can import nothing" in notes


def test_an_import_is_paired_with_its_export_and_may_only_undo_it(sky):
    assert convert(sky("flow()\nback()"), Choices("pr")).workflows == ("default", "pr")
    (problem,) = convert(sky('flow()\nback(core.replace("a", "b"))'), Choices()).problems
    assert (problem.place.line, "more than undo" in problem.message) == (3, True)
    with pytest.raises(WhichWorkflow, match="one of: a, b"):
        convert(sky('[flow(name = name) for name in ("a", "b")]'), Choices())


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('\nload("../outside", "x")', 3, "is outside"),
        ('load("link", "x")', 2, "is outside"),
        ('load("//missing", "x")', 2, "there is no file"),
        ('load("copy", "x")', 2, "loads itself"),
        ('load("broken", "x")', 4, "no good"),
        ('x = open("file")', 2, "`open` not found"),
        ("\n\nflow(]", 4, "Parse error"),
        ('x = "a" * 2000000000', 1, "memory"),
    ],
)
def test_a_file_that_does_not_run_is_reported_with_its_line(sky, tmp_path, text, line, cause):
    (tmp_path / "link.bara.sky").symlink_to(tmp_path.parent / "outside.bara.sky")
    (tmp_path / "broken.bara.sky").write_text('\n\n\nfail("no good")\n')
    with pytest.raises(InvalidFile, match=cause) as caught:
        calls.evaluate(sky(text), tmp_path)
    assert caught.value.problems[0].place.line == line


def test_a_file_that_never_ends_is_stopped(sky, monkeypatch):
    monkeypatch.setattr(calls, "MAX_SECONDS", 0.2)
    with pytest.raises(InvalidFile, match="runs for over"):
        calls.evaluate(sky("for a in range(2000000000):\n  for b in range(2000000000):\n    pass"))


PARTS = ["a", "b", "*", "**", "a*", "**b", "?", "{a,b/a}", "[!a]", "{a,*}*"]
PATHS = ["/".join(names) for size in (1, 2, 3) for names in product(["a", "b", "ab"], repeat=size)]


def any_globs(chance):
    return [sign + "/".join(chance.choices(PARTS, k=chance.randint(1, 3))) for sign in ("", "", "!")]


def matched(written, start=""):
    compiled = CopybaraGlobs(written)
    return {path for path in PATHS if compiled.match(start + path)}


def test_globs_match_the_same_files_after_they_are_rebased():
    chance = random.Random(1)
    for _ in range(100):
        written, folder = any_globs(chance), chance.choice(["a", "b/a", "ab"])
        assert matched(globs.within(folder, written)) == matched(written, f"{folder}/")


def test_a_sum_of_globs_is_exact_or_refused():
    chance, exact = random.Random(1), 0
    for _ in range(200):
        terms = any_globs(chance), any_globs(chance)
        found = [calls.Call("glob", None, [term[:2], [term[2][1:]]], {}) for term in terms]
        with calls.ConversionReport().collecting():
            assert matched(globs.translate(found[0], found, None)) == matched(terms[0]) | matched(terms[1])
            exact += 1
    assert exact > 40
