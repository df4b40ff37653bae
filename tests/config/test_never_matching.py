"""A rule that can never match is an error, unless its meaning is plain. Real names are left alone."""

import json

import pytest
import yaml

from bot.config.loader.patterns import matches
from bot.config.rules.inheritance import RuleFiles, build_rules
from bot.config.rules.labeler import convert_labeler
from bot.config.server.schema import load_server
from bot.model.problems import InvalidFile
from tests.config.test_rule_errors import errors, rules


def when(condition):
    return f"land:\n  when: {condition}"


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("{not: {labels: '[draft, frozen]'}}", "write a list, as in [draft, frozen]"),
        ("""{labels: '["draft"]'}""", "as in [draft]"),
        ("{labels: 'needs work, on hold'}", "as in [needs work, on hold]"),
        ("{labels: ['wip,hold']}", "as in [wip, hold]"),
        ('{labels: "wip\\nhold\\n"}', "as in [wip, hold]"),
        ("{labels: '- wip - hold'}", "as in [wip, hold]"),
        ("{labels: '[Ww]ip'}", "choice of letters"),
        ("{labels: 'area/{a,b}'}", "has braces"),
        ("{labels: 'wip|hold'}", "regular expression"),
        ("{labels: '^\\[Type\\]'}", "regular expression"),
        ("{labels: 'do-not-merge/.*'}", "write `do-not-merge/*`"),
        ("{labels: ['!wip']}", "a condition with `not`"),
        ("{labels: ['']}", "is empty"),
        (f"{{labels: {'a' * 51}}}", "50 characters"),
        ("{labels: 'size/XL'}", "did you mean `size:xl`?"),
        ("{not: {labels: 'wip | hold'}}", "as in [wip, hold]"),
        ("{labels: 'needs work |hold'}", "as in [needs work, hold]"),
        ("{labels: wip OR hold}", "as in [wip, hold]"),
        ("{labels: lgtm && approved}", "under `all`"),
        ("{checks: 'lint | docs'}", "as in [lint, docs]"),
        ("{labels: []}", "`labels` is empty"),
        ("{any: []}", "`any` is empty"),
        ("{not: {author: []}}", "`author` is empty"),
        ("{base: 'main, stable'}", "as in [main, stable]"),
        ("{base: 'main stable'}", "no branch's name"),
        ("{base: 'v[0-9]*'}", "regular expression"),
        ("{base: release/}", "write `release/*`"),
        ("{base: origin/main}", "write `main`"),
        ("{head: 'fork:topic'}", "write `topic`"),
        ("{author: dependabot}", 'write "dependabot[bot]"'),
        ("{author: app/renovate}", 'write "renovate[bot]"'),
        ("{author: 'ann, bob'}", "as in [ann, bob]"),
        ("{author: '*[bot]'}", "no wildcard"),
        ("{checks: 'lint, docs'}", "as in [lint, docs]"),
        ("{checks: [test (ubuntu, 3.11)]}", 'write "test (ubuntu, 3.11)" in quotes'),
        ("{checks: '^test'}", "regular expression"),
        ("{paths: 'src/**, docs/**'}", "several patterns"),
        ("{paths: '*.py *.pyi'}", "several patterns"),
        ("{paths: '[src, docs]'}", "several patterns"),
        ('{paths: "src/\\ndocs/\\n"}', "several patterns"),
        ("{paths: '^src/.*\\.py$'}", "regular expression"),
        ("{paths: 'src\\core\\*.py'}", "separate folders with /"),
        ("{paths: 'src/...'}", "write **"),
        ("{paths: '../src'}", "not a plain path"),
        ("{paths: '.'}", 'write "*"'),
        ("{paths: 'app/[id]/page.tsx'}", "match one letter"),
        ("{paths: '*.{py}'}", "one choice"),
        ("{paths: '*.{py,pyi'}", "no partner"),
        (f"{{paths: '{'{a,b}' * 9}'}}", "more than 256"),
        ("{paths: ['!src/docs/', src/]}", "move it down"),
        ("{paths: [src/, '!src/']}", "takes out all"),
        ("{paths: '*', exclude_paths: '!docs/'}", "remove the `!`"),
        ("{paths: src/, exclude_paths: [src/, docs/]}", "leaves out all"),
        ('{title: "\\bWIP\\b"}', "use single quotes"),
        ("{title: '\\\\bWIP'}", "asks for a backslash"),
        ("{title: '/^wip/i'}", "write `(?i)^wip`"),
        ("{title: '^[WIP]'}", "write `^\\[WIP\\]`"),
        ('{title: "WIP\\nDraft\\n"}', "no title has"),
        ("{not: {}}", "`not` is empty"),
        ("{draft: true}", "never acts on a draft"),
        ("{all: [{base: main}, {base: 'release/*'}]}", "both `base`"),
        ("{all: [{author: ann}, {author: bob}]}", "use `any`"),
        ("{size: {min: 50}, all: [{size: {max: 9}}]}", "both `size`"),
        ("{labels: wip/a, not: {labels: 'WIP/*'}}", "`not` rules out the `labels`"),
        ("{age: 7d, not: {any: [{age: 1d}, {base: main}]}}", "`not` rules out the `age`"),
        ("{base: main, any: [{base: a}, {base: b}]}", "both `base`"),
        ("{any: [{base: main}, {draft: false, not: {draft: false}}]}", "both `draft`"),
    ],
)
def test_a_condition_that_can_never_match_is_an_error_with_its_line_and_a_fix(condition, words):
    [error] = errors(when(condition))
    assert error.startswith("r.yaml:3:") and words in error


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cla:\n  exempt: tool[bot],Ann", 'as in ["tool[bot]", Ann]'),
        ("cla:\n  exempt: ['a@corp.example b@corp.example']", "write a list"),
        ("cla:\n  exempt: ['*[bot]']", "no wildcard"),
        ("cla:\n  exempt: ['*@corp.example']", "is a domain"),
        ("cla:\n  exempt: [acme/staff]", "a team cannot"),
        ("cla:\n  exempt: ['Ann <ann@corp.example>']", "write `ann@corp.example`"),
        ("cla:\n  exempt: [github-actions]", 'write "github-actions[bot]"'),
        ("cla:\n  outside: {name: cla/google, app: 42202}", "not an App's slug"),
        ("review:\n  hold_label: 'do-not-merge/*'", "one label's exact name"),
        ("review:\n  hold_label: hold, frozen", "one label's exact name"),
        ("land:\n  one_commit_unless: '[a, b]'", "one label's exact name"),
        ("land:\n  checks: lint, docs", "as in [lint, docs]"),
        ("land:\n  checks: [{name: lint, app: GitHub Actions}]", "like `github-actions`"),
        ("jobs: {t: {run: x, matrix: {py: [a]}}}\nland: {checks: [t (a)]}", "own check"),
        ("size:\n  exclude: ['!*.lock']", "remove the `!`"),
        ("size:\n  exclude: '*.lock,*.svg'", "several patterns"),
        ("jobs:\n  t: {run: x, artifacts: '!*.tmp'}", "excludes nothing"),
        ("jobs:\n  t: {run: x, reports: 'out\\junit.xml'}", "separate folders"),
        ("jobs:\n  t: {run: x, matrix: {py: '3.11, 3.12'}}", "as in [3.11, 3.12]"),
        ("jobs:\n  t: {run: x, matrix: {py: [], include: [{py: a}]}}", "has no values"),
        ("assign:\n  a: {users: ann, when: {draft: true}}", "never acts on a draft"),
        ("stale:\n  when: {labels: 'a|b'}", "regular expression"),
    ],
)
def test_so_is_any_other_key_that_can_match_nothing(text, words):
    [error] = errors(text)
    assert error.startswith("r.yaml:3:") and words in error


@pytest.mark.parametrize(
    ("key", "names"),
    [
        ("labels", ["[Type] Bug", "[WIP]", "[Type]*", "Component: C++", ".NET", "help wanted, easy", "v1.*"]),
        ("labels", ["module: amp (mixed precision)", "size:X*", "$$$", "bug?", "type | docs", "🐛 bug"]),
        ("checks", ["test (ubuntu, 3.11)", "Build, test and lint", "build (Release|x64)", "fmt [x86, arm]"]),
        ("checks", ["ci/circleci: build", "Pytest*", "php (8.2, ^10.0, 11.*)", "test (${{ matrix.os }})"]),
        ("base", ["release/1.*", "r2.16", "dependabot/**", "feat/c++", "user@topic", "fix-#12", "v.**"]),
        ("paths", ["*.[ch]", "[Dd]ocs/", "**/User Guide/**", ".*", "r/R/flight.*", "app/(auth)/", "a\\,b"]),
        ("paths", ["{{cookiecutter.name}}/", "app/\\[id\\]/", "*$py.class", "/.github/", "\\#notes"]),
        ("title", ["^[A-Z]", "\\[WIP\\]", "/api/", "C:\\\\src"]),
    ],
)
def test_names_that_real_projects_have_are_taken(key, names):
    for name in names:
        assert rules(
            when(json.dumps({key: name if key == "title" else [name]}, ensure_ascii=False))
        ).land.when


@pytest.mark.parametrize(
    "text",
    [
        "labels: {'a,b': {}, '!hot': {}}\nreview: {hold_label: '!hot'}\n" + when("{labels: 'A,b'}"),
        "size: {labels: {}}\n" + when("{labels: size/XL}"),
        when("{labels: 'area/*', not: {labels: area/docs}}"),
        when("{all: [{labels: a}, {labels: b}, {base: 'rel*'}, {base: '*-x'}]}"),
        when("{paths: src/, not: {paths: src/, exclude_paths: '*.md'}}"),
        when("{labels: a, not: {labels: a, base: main}, checks: 'Build, test and lint'}"),
        "labels: {'type | docs': {}}\n" + when("{labels: 'type | docs', checks: 'build (a | b)'}"),
        when("{age: 1d, not: {age: 7d}}"),
        "cla: {exempt: ['@Ann', 'tool[bot]', '1+tool[bot]@users.noreply.github.com']}",
        "jobs: {t: {run: x, matrix: {py: ['a,b']}, artifacts: 'out/${{ matrix.py }}/*.whl'}}",
    ],
)
def test_rules_that_can_match_are_taken(text):
    assert rules(text).version == 1


@pytest.mark.parametrize(
    ("globs", "taken", "left"),
    [
        (["!docs/**"], "src/a.py", "docs/a.md"),
        (["!docs/", "!*.md"], "src/a.py", "src/docs/a.py"),
        (["*.py", "!tests"], "src/a.py", "tests/a.py"),
        (["src/**", "!src/vendor/"], "src/a.py", "src/vendor/deep/a.py"),
        (["./src/"], "src/a.py", "lib/src/a.py"),
        (["*", "!./docs/**"], "a.py", "docs/a.md"),
        ([" src/** \n"], "src/a.py", "a.py"),
        (["**/*.{md, rst}"], "docs/a.rst", "docs/a.py"),
        (["src/**.py"], "src/deep/a.py", "src/deep/a.md"),
    ],
)
def test_a_path_list_whose_meaning_is_plain_has_that_meaning(globs, taken, left):
    paths = rules(when(json.dumps({"paths": globs}))).land.when.paths
    assert (matches(paths, taken), matches(paths, left)) == (True, False)


def test_stray_spaces_and_prefixes_are_dropped():
    written = "{labels: ' a ', base: refs/heads/main, author: '@ann ', checks: 'b ', title: \"^fix\\n\"}"
    read = rules(when(written)).land.when
    assert (*read.labels, *read.base, *read.author, *read.checks, read.title) == (
        "a",
        "main",
        "ann",
        "b",
        "^fix",
    )


def test_braces_cannot_make_a_file_costly():
    globs = [f"{number}{'{a,b}' * 8}" for number in range(30)]
    assert "more than 5,000 patterns" in errors(when(json.dumps({"paths": globs})))[0]


def test_rules_that_were_stored_as_valid_still_open():
    files = RuleFiles("r.yaml", b"version: 1\nland: {when: {labels: 'a|b', paths: '{a,b', not: {}}}")
    assert build_rules(files, stored=True).land.when.labels == ("a|b",)


def test_a_labeler_rule_that_never_matches_is_left_out_and_named():
    converted = convert_labeler(b"good: [src/**]\nbad: ['src\\core']", "labeler.yml")
    assert list(converted.labels) == ["good"] and "separate folders" in converted.left_out[0].message


BUDGET = {"each": "author", "chip_hours": 1, "per": "day"}
POOL = {"runner": "local", "accelerators": "cpu"}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"budgets": {"b": BUDGET | {"repos": "acme/a, acme/b"}}}, "as in [acme/a, acme/b]"),
        ({"budgets": {"b": BUDGET | {"repos": "acme"}}}, "`acme/*`"),
        ({"pools": {"p": POOL | {"repos": "https://github.com/acme/a.git"}}}, "write `acme/a`"),
        ({"pools": {"p": POOL | {"repos": ["acme/*", "!acme/a"]}}}, "nothing else is special"),
        ({"pools": {"p": POOL | {"accelerators": []}}}, "takes no job"),
        ({"pools": {"p": POOL | {"max_timeout": 0}}}, "longer than 0"),
        ({"secrets": {"s": {"from_env": "S", "repos": "acme/{a,b}"}}}, "nothing else is special"),
        ({"modes": {"acme/.*": "shadow"}}, "write `acme/*`"),
        ({"modes": {"acme/a,acme/b": "off"}}, "fits no repository"),
        ({"mirrors": {"acme/*": "server.yaml"}}, "no wildcard"),
        ({"repo_ids": {"library": 1}}, "write owner/name"),
        (
            {"agreements": {"a": {"version": 3, "text": "server.yaml", "also_accepts": "1, 2"}}},
            "as in [1, 2]",
        ),
        ({"accounts": ["acme"]}, "gh api users/LOGIN"),
    ],
)
def test_the_server_file_refuses_what_fits_nothing(tmp_path, settings, words):
    (file := tmp_path / "server.yaml").write_text(
        "version: 1\n" + yaml.dump(settings, width=999, default_flow_style=True)[1:-2]
    )
    with pytest.raises(InvalidFile) as raised:
        load_server(file)
    [problem] = raised.value.problems
    assert problem.place.line == 2 and words in problem.message


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("cla:\n  agreement:", "agreement"),
        ("review:\n  code_owners: # true", "code_owners"),
        ("land:\n  checks:\n  # - build", "checks"),
        ("land:\n  checks: [{name: build, app: }]", "app"),
        ("land:\n  when:", "when"),
        ("commands:\n  merge:", "merge"),
        ("jobs:\n  unit:", "unit"),
        ("\nextends:", "extends"),
    ],
)
def test_a_gate_that_is_left_blank_is_an_error(text, key):
    [error] = errors(text)
    assert error.startswith("r.yaml:3:") and f"`{key}` has no value" in error
    assert build_rules(RuleFiles("r.yaml", f"version: 1\n{text}".encode()), stored=True)


def test_a_gate_is_turned_off_by_null_or_by_a_blank_over_an_inherited_value():
    assert not rules("cla: {agreement: null}").cla.is_on
    shared = b"version: 1\ncla: {agreement: individual}"
    assert not rules("extends: o/a:r.yaml\ncla: {agreement: }", a=shared).cla.is_on
