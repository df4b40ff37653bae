"""`check`, `init` and the offline `plan`."""

import json
import subprocess

import pytest
from click.testing import CliRunner

from bot.cli.main import main
from tests.support.stage import lines

RULES = """version: 1
size: {exclude: ["*.lock"]}
labels:
  core: {when: {paths: [core/]}}
  fix: {when: {title: "(?i)^fix", base: main}}
  partner: {when: {team: acme/partners}}
jobs:
  tests: {run: "true", when: {labels: [core]}}
  docs: {run: "true", when: {paths: [docs/]}}
"""


def pullwright(*args, status=0):
    result = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def repo(tmp_path):
    def commit(files, message):
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(text)
        git("add", "-A")
        git("commit", "-qm", message)

    def git(*args):
        subprocess.run(
            ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *args], cwd=tmp_path, check=True
        )

    git("init", "-qb", "main")
    attributes = {".gitattributes": "*.gen linguist-generated\n", "CODEOWNERS": "/core/ @acme/core\n"}
    commit({".github/pullwright.yaml": RULES, "core/old.py": lines(40), **attributes}, "Start")
    git("checkout", "-qb", "topic")
    git("mv", "core/old.py", "new.py")
    changes = {"a\tb é.py": lines(10), "x.lock": lines(500), "y.gen": lines(500), "z.bin": "\0" + lines(99)}
    commit({**changes, ".github/pullwright.yaml": RULES + "extends: jax\n"}, "Fix things")
    git("checkout", "-q", "main")
    commit({"docs/later.md": lines(300)}, "Move on")
    return tmp_path


def test_plan_judges_from_the_merge_base_by_the_bases_rules(repo):
    (repo / "comment").write_bytes("/TEST tests\r\n> /hold\r\n\r\n/shrug\r\n/gcbrun\r\n".encode("utf-16"))
    args = ("plan", "--repo", repo, "--base", "main", "--head", "topic", "--comment", repo / "comment")
    plan = json.loads(pullwright(*args, "--json").stdout)
    assert plan["size"] == {"lines": 11, "label": "size:S"}
    assert (plan["labels"], plan["jobs"]) == (["core", "fix", "size:S"], ["tests"])
    assert (plan["owners"]["core/old.py"], plan["owners"]["new.py"]) == (["@acme/core"], [])
    assert plan["commands"] == [{"name": "test", "args": ["tests"]}, {"name": "gcbrun", "args": []}]
    words = pullwright(*args, "--title", "Other").stdout
    assert "core: condition met: a changed file matches core/  [.github/pullwright.yaml:4]" in words
    assert "whether the author is in acme/partners" in words
    assert "fix:" not in words


def test_plan_says_when_it_passes_over_edited_rules_or_finds_no_change(repo):
    args, file = ("plan", "--repo", repo, "--base", "main"), repo / ".github" / "pullwright.yaml"
    file.parent.mkdir(exist_ok=True)
    file.write_text("version: 1\nlabls: {}\n")
    assert f"add --rules {file}" in pullwright(*args, "--head", "topic").stderr
    file.write_text("version: 1\n")
    assert pullwright(*args, "--head", "topic", "--rules", file).stderr == ""
    assert "Only what is committed counts" in pullwright(*args, "--head", "main").stderr


def test_plan_names_what_is_wrong_with_its_input(repo):
    (repo / "bad.yaml").write_text("version: 1\nlabls: {}\n")
    for args, words in [
        (("--repo", repo, "--base", "nowhere"), "'nowhere' names no commit"),
        (("--repo", repo / "missing", "--base", "main"), "missing"),
        (("--repo", repo, "--base", "main", "--rules", repo / "bad.yaml"), "bad.yaml:2:1: unknown key"),
        (("--replay", repo / "bad.yaml"), "not a snapshot"),
        (("not-a-url",), "is not a pull request"),
        ((), "give a pull request's URL"),
    ]:
        assert words in pullwright("plan", *args, status=2).stderr


def test_check_prints_every_files_errors_and_exits_2(tmp_path):
    good, bad, other = (tmp_path / name for name in ("good.yaml", "bad.yaml", "other.yaml"))
    good.write_text("version: 1\n")
    bad.write_text("version: 1\nsise: 1\n")
    other.write_text("version: 1\nextends: acme/shared:rules.yaml\n")
    assert pullwright("check", good).stdout == f"{good}: valid\n"
    said = pullwright("check", bad, good, tmp_path / "missing", other, status=2).stdout
    assert f"{bad}:2:1: unknown key `sise`; did you mean `size`?" in said
    assert "missing:1:1: cannot read the file" in said
    assert "--extends acme/shared:rules.yaml=FILE" in said
    pullwright("check", other, "--extends", f"acme/shared:rules.yaml={good}")
    [error] = json.loads(pullwright("check", "--kind", "server", "--json", bad, status=2).stdout)
    assert (error["file"], error["line"], error["column"]) == (str(bad), 2, 1)
    assert "`public` is missing" in pullwright("check", "--kind", "mirror", good, status=2).stdout


def test_init_writes_a_valid_file_with_the_labelers_rules_and_replaces_none(tmp_path):
    (tmp_path / ".github").mkdir()
    (tmp_path / ".github/labeler.yml").write_text(
        "docs: ['docs/**']\n'no': x\nsize/S: y\nodd: [{head-branch: 'a|b'}]\n"
    )
    result = pullwright("init", "--repo", tmp_path, "--preset", "prow", "--json")
    assert json.loads(result.stdout)["labels"] == ["docs", "no"]
    assert "`odd` was not carried over" in result.stderr
    assert "`size/S` was not carried over" in result.stderr
    written = tmp_path / ".github/pullwright.yaml"
    pullwright("check", written)
    before = written.read_text()
    assert "--force" in pullwright("init", "--repo", tmp_path, status=1).stderr
    assert written.read_text() == before


def test_init_writes_through_no_link_that_a_checkout_brings(tmp_path):
    (tmp_path / ".github").mkdir()
    (tmp_path / ".github/pullwright.yaml").symlink_to(tmp_path / "elsewhere")
    pullwright("init", "--repo", tmp_path, status=1)
    pullwright("init", "--repo", tmp_path, "--force")
    assert not (tmp_path / "elsewhere").exists()


def test_a_path_in_nobodys_home_is_an_error_at_its_line(tmp_path):
    (tmp_path / "server.yaml").write_text("version: 1\nmirrors: {acme/a: ~no-such-user/mirror.yaml}\n")
    assert (
        "nobody's home folder"
        in pullwright("check", "--kind", "server", tmp_path / "server.yaml", status=2).stdout
    )


def test_check_finds_the_rule_file_itself_and_recognises_a_file_of_another_kind(tmp_path, monkeypatch):
    (tmp_path / ".github").mkdir()
    (tmp_path / ".github/pullwright.yaml").write_text("version: 1\npools: {}\n")
    monkeypatch.chdir(tmp_path)
    done = pullwright("check", status=2)
    assert done.stdout.startswith(".github/pullwright.yaml:2:1: unknown key `pools`")
    assert "add --kind server" in done.stderr
