"""CODEOWNERS, .gitattributes and labeler.yml: three files of path patterns, each with its own dialect."""

import subprocess

import pytest

from bot.config.rules import codeowners
from bot.config.rules.attributes import mark_generated
from bot.config.rules.labeler import convert_labeler
from bot.model.pulls import ChangedFile
from tests.policy.cases import plan_for


@pytest.mark.parametrize(
    ("pattern", "owned", "not_owned"),
    [
        ("*", ["a", "a/b/c"], []),
        ("*.js", ["a.js", "x/y/a.js"], ["a.JS", "a.jsx"]),
        ("docs/*", ["docs/a.md"], ["docs/deep/a.md", "x/docs/a.md"]),
        ("apps/", ["apps/a", "x/apps/y/a"], ["apps", "myapps/a"]),
        ("/docs/", ["docs/a", "docs/x/a"], ["x/docs/a"]),
        ("**/logs", ["logs/a", "x/y/logs/z/a", "x/logs"], ["x/logs2/a"]),
        ("/a/**/b", ["a/b", "a/x/y/b/c"], ["x/a/b"]),
        ("/apps/github", ["apps/github", "apps/github/a"], ["apps/github2"]),
        (r"my\ docs/", ["my docs/a"], ["my/a"]),
        ("a?c.(x)", ["abc.(x)"], ["a/c.(x)", "abc.x"]),
        ("!a", [], ["a", "!a"]),
        ("[ab]", [], ["a", "[ab]"]),
    ],
)
def test_codeowners_patterns_match_as_github_documents(pattern, owned, not_owned):
    assert [path for path in owned + not_owned if codeowners.owners_of(f"{pattern} @o", path)] == owned


def test_the_last_valid_line_wins_and_one_with_no_owner_clears():
    text = "\ufeff* @all # note\r\n/a/ @one @acme/team x@example.com\r\n"
    text += "/a/free\r\n/a/ not-an-owner\r\n# /b @no\r\n"
    found = [codeowners.owners_of(text, path) for path in ("b", "a/x", "a/free")]
    assert found == [("@all",), ("@one", "@acme/team", "x@example.com"), ()]


def test_the_first_codeowners_file_counts_even_if_it_is_too_large():
    files = {".github/CODEOWNERS": None, "CODEOWNERS": b"* @root", "docs/CODEOWNERS": b"* @docs"}
    assert codeowners.choose(files) == "* @root"
    assert codeowners.choose(files | {".github/CODEOWNERS": b" " * (codeowners.MAX_BYTES + 1)}) == ""


def test_generated_files_are_those_that_git_itself_finds(tmp_path):
    attributes = {
        ".gitattributes": b"*.pb linguist-generated\nvendor linguist-generated\n"
        b"gen/** linguist-generated=true\n"
        b'gen/keep.* -linguist-generated\n"a b/*" text linguist-generated\n/top[0-9] linguist-generated\n'
        b"# x linguist-generated\n**/out/*.js linguist-generated\n",
        "sub/.gitattributes": b"*.pb linguist-generated=false\n/only linguist-generated\n",
    }
    paths = ["x.pb", "d/x.pb", "sub/x.pb", "vendor/a", "vendor", "gen/a/b", "gen/keep.c", "a b/c", "a b/c/d"]
    paths += ["top1", "d/top1", "topx", "x", "sub/only", "sub/d/only", "out/a.js", "d/out/a.js", "out/d/a.js"]
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "sub").mkdir()
    for path, content in attributes.items():
        (tmp_path / path).write_bytes(content)
    said = subprocess.check_output(
        ["git", "check-attr", "linguist-generated", *paths], cwd=tmp_path, text=True
    )
    by_git = [line.endswith((": set", ": true")) for line in said.splitlines()]
    assert [
        file.generated for file in mark_generated([ChangedFile(p, 1) for p in paths], attributes)
    ] == by_git
    assert sum(by_git) == 9


@pytest.mark.parametrize(
    ("entry", "labelled", "not_labelled"),
    [
        ("docs/**", [["docs/a/b"]], [["x/docs/a"]]),
        ("['*']", [["README"]], [["src/a"]]),
        ("[docs/*, '**/*.{md,rst}']", [["docs/a"], ["x/y.rst"], ["docs/x/y.md"]], [["docs/x/a"]]),
        ("[{any: ['src/**', '!src/docs/**']}]", [["src/a", "src/docs/a"]], [["src/docs/a"]]),
        ("[{any: ['src/**'], all: ['!src/main.js']}]", [["src/a"]], [["src/a", "src/main.js"]]),
        ("[{changed-files: [{any-glob-to-any-file: [a/**, b/**]}]}]", [["b/x", "c"]], [["c"]]),
        ("[{changed-files: [{any-glob-to-all-files: [a/**, b/**]}]}]", [["a/x", "a/y"]], [["a/x", "b/x"]]),
        (
            "[{all: [{changed-files: [{any-glob-to-any-file: a/**}, {all-globs-to-all-files: '!a/no'}]}]}]",
            [["a/x"]],
            [["a/x", "a/no"], ["b"]],
        ),
        ("[{base-branch: '^main$'}, {changed-files: [{any-glob-to-any-file: a}]}]", [["b"]], []),
        ("[{all: [{head-branch: ['^feature']}]}]", [], [["a"]]),
        ("'**/*pack*'", [["pack"], ["x/a.pack"], ["pack/pack.py"]], [["pack/a"], ["x/packs/y/a"]]),
        ("'**/*.js'", [["chart.js/a.js"]], [["chart.js/README"]]),
        ("[docs, 'test*', setup.py]", [["docs"], ["test.py"], ["setup.py"]], [["docs/a"], ["tests/a"]]),
        ("'src/**.py'", [["src/a.py"]], [["src/x/a.py"]]),
        ("'{a/*,a/b/*,**/c/**}'", [["a/x"], ["a/b/x"], ["a/c/d/x"]], [["a/d/x"], ["a/b/d/x"]]),
        ("[{any: ['**', '!a/b/**', '!a/*']}]", [["a/c/x"]], [["a/b/x"], ["a/x"]]),
        ("[{all: ['**/*.md']}]", [["a.md", "x/b.md"]], [["a.md", "x.md/b"]]),
        ("[{any: [{changed-files: [{any-glob-to-any-file: a}]}]}, {head-branch: ^no}]", [["a"]], [["b"]]),
        ("[{head-branch: ^no}, {any: [{changed-files: [{any-glob-to-any-file: a}]}]}]", [], [["a"]]),
    ],
)
def test_a_labeler_rule_keeps_its_meaning(entry, labelled, not_labelled):
    converted = convert_labeler(f"it: {entry}".encode(), "labeler.yml")
    assert not converted.left_out
    got = [
        paths
        for paths in labelled + not_labelled
        if "it" in plan_for({"labels": converted.labels}, paths=paths).present
    ]
    assert got == labelled


def test_a_labeler_rule_with_no_equivalent_is_named_and_the_rest_kept():
    converted = convert_labeler(
        b"fine: a/**\nodd:\n- head-branch: '^(a|b)+'\nworse: [{what: 1}]\nempty:\n", "labeler.yml"
    )
    assert list(converted.labels) == ["fine"]
    assert [problem.place.line for problem in converted.left_out] == [2, 4, 5]


@pytest.mark.parametrize("glob", ["docs/", "/docs/**"])
def test_a_glob_that_matches_nothing_in_the_labeler_is_not_widened(glob):
    [problem] = convert_labeler(f"it: {glob}".encode(), "labeler.yml").left_out
    assert "the labeler matches no file" in problem.message


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("\U0001f469\u200d\U0001f52c lab", True),
        ("\U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f cy", True),
        ("\U0001fae9 newer than Python", True),
        ("bu\u200dg", False),
        ("\u200d", False),
        ("a\u202eb", False),
    ],
)
def test_a_label_may_have_any_emoji_but_no_hidden_character(name, kept):
    assert (name in convert_labeler(f"'{name}': a/**".encode(), "labeler.yml").labels) == kept
