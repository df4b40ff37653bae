import json
from contextlib import closing
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from bot.cli.main import main
from bot.store import repos
from bot.store.database import Database
from tests.mirror.world import FILES, World
from tests.support.controls import invoke


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    world = World(tmp_path)
    world.internal.commit(FILES)
    return world


def run(world, status, name, *options):
    result = CliRunner().invoke(main, ["mirror", name, str(world.file), *options], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in options else result.output


def test_init_import_export_and_verify(world):
    assert "--init" in run(world, 1, "export")
    assert "nothing was pushed" in run(world, 0, "export", "--init", "--dry-run")
    assert world.public.refs() == {}
    assert run(world, 0, "export", "--init", "--json")["commits"][0]["public_commit"] == world.public.tip()
    assert (world.root / "xdg" / "pullwright" / "mirrors").is_dir()

    pull = world.pull(3, {"a": "a\n"}, "From the \x1b[31mcommit")
    guarded = ("--pr", "3", "--sha", pull.commit)
    assert run(world, 0, "import", *guarded, "--json")["internal_commit"] == world.internal.tip()
    assert world.internal.show("%s") == "From the \x1b[31mcommit"
    assert run(world, 0, "import", *guarded, "--json")["state"] == "already_done"
    assert run(world, 1, "verify", "--json")["differences"] == [{"path": "a", "kind": "only_internal"}]
    assert "pull request #3 landed" in run(world, 0, "export")
    assert run(world, 0, "export") == "nothing to export\n"
    assert run(world, 0, "verify") == "the two sides agree\n"

    world.internal.commit({"b": "b\n"}, "Red \x1b[31m")
    assert r"Red \x1b[31m" in run(world, 0, "export")


def test_a_ref_that_moved_or_is_missing_is_refused(world):
    run(world, 0, "export", "--init")
    approved, internal = world.pull(3, {"a": "a\n"}), world.internal.tip()
    world.pull(3, {"b": "b\n"}, on=approved.commit)
    refused = run(world, 1, "import", "--ref", approved.ref, "--pr", "3", "--sha", approved.commit, "--json")
    assert (refused["ok"], refused["error"]["kind"]) == (False, "wrong_commit")
    assert "no ref absent" in run(world, 1, "import", "--ref", "absent", "--pr", "3")
    assert world.internal.tip() == internal


def test_adopt_lists_the_differences_and_asks_for_a_side(world):
    world.public.commit({"README.md": "Other\n"})
    output = run(world, 1, "adopt")
    assert "content       README.md\nonly internal src/core.py\n" in output
    assert "--prefer" in output
    run(world, 0, "adopt", "--prefer", "internal", "--take-public", "*.md")
    assert world.internal.files()["README.md"] == "Other\n"
    world.public.commit({"direct": "d\n"})
    assert f"`pullwright mirror absorb {world.file}`" in run(world, 1, "export")
    assert run(world, 0, "absorb", "--json")["files"] == ["direct"]
    run(world, 0, "verify")


def test_pending_changes_are_pushed_and_pruned(world):
    world.configure(export_pending="refs/pending/*")
    run(world, 0, "export", "--init")
    world.internal.commit({"a": "a\n"}, "Add a", ref="refs/pending/5", on="main")
    assert run(world, 0, "pending", "--prune") == "test_5 open: Add a\n"
    world.internal.git("update-ref", "-d", "refs/pending/5")
    assert run(world, 0, "pending", "--prune", "--json")["pending"][0]["state"] == "abandoned"
    assert list(world.public.refs()) == ["refs/heads/main"]


def test_follow(world):
    world.configure(source_of_truth="public", internal={"url": "internal.git", "path": "copy"})
    world.public.commit({"a": "a\n"})
    assert run(world, 0, "follow", "--json")["commits"][0]["internal_commit"] == world.internal.tip()
    assert "mirror follow" in run(world, 1, "export")


@pytest.mark.parametrize(
    "arguments",
    [
        ("import", "--ref", "a:refs/heads/b", "--pr", "1"),
        ("import", "--ref", "refs//pull/1/", "--pr", "1"),
        ("import", "--ref", "a", "--pr", "0"),
        ("import", "--ref", "a", "--pr", "1", "--sha", "main"),
        ("export", "--branch", "other"),
        ("adopt", "--take-public", ""),
    ],
)
def test_bad_usage_exits_2(world, arguments):
    assert "Invalid value" in run(world, 2, *arguments)


def test_a_bad_or_missing_file_exits_2(world):
    world.file.write_text("version: 1\npublik: {}\n")
    assert f"{world.file}:2:1: unknown key `publik`" in run(world, 2, "export")
    world.file.unlink()
    assert str(world.file) in run(world, 2, "verify")


@pytest.fixture
def server(world, monkeypatch):
    """The settings and the database of a server whose file names this mirror. Gives its commands."""
    (config := world.root / "server.yaml").write_text(f"version: 1\nmirrors: {{acme/library: {world.file}}}")
    monkeypatch.setenv("PULLWRIGHT_CONFIG", str(config))
    monkeypatch.setenv("PULLWRIGHT_DATA_DIR", str(world.root / "data"))
    with closing(Database.open(f"sqlite:///{world.root}/data/pullwright.db")) as db:
        db.call(repos.remember, 1, "acme/library", 1, datetime.now(UTC))
    return lambda line: invoke({}, *line.split()).stdout


def test_a_pause_of_the_servers_stops_its_own_direction_until_it_is_resumed_or_ignored(world, server):
    server("pause export acme/library --reason Audit")
    said = run(world, 1, "export", "--init")
    assert all(
        words in said for words in ("Audit", "`pullwright resume export acme/library`", "--ignore-pause")
    )
    error = run(world, 1, "export", "--init", "--json")["error"]
    assert (error["kind"], error["public_reason"]) == ("paused", "Exports are paused by the operator: Audit")
    run(world, 0, "export", "--init", "--dry-run")
    assert world.public.refs() == {}
    assert "Going past a pause" in run(world, 0, "export", "--init", "--ignore-pause")
    assert json.loads(server("audit --json"))[0]["action"] == "ignore-pause"

    world.pull(3, {"a": "a\n"})
    before = world.internal.tip()
    server("pause landing --all --reason Freeze")
    assert "resume landing --all" in run(world, 1, "import", "--pr", "3")
    assert world.internal.tip() == before
    server("resume landing --all")
    assert "imported" in run(world, 0, "import", "--pr", "3")


def test_a_server_file_that_cannot_be_read_refuses_and_one_for_other_mirrors_does_not(world, server):
    server("pause repo --all --reason Outage")
    (world.root / "server.yaml").write_text("version: 1\nmirors: {}")
    assert "cannot tell whether the mirror is paused" in run(world, 1, "export", "--init")
    (world.root / "server.yaml").write_text("version: 1")
    assert "exported" in run(world, 0, "export", "--init")


def test_export_and_verify_cover_every_branch_and_one_refusal_stops_no_other(world):
    world.configure(branches={"r1": "release/1"})
    assert "r1: neither repository has" in run(world, 0, "export", "--init")
    run(world, 1, "export", "--branch", "r1")
    world.public.git("branch", "r1", "main")
    world.internal.commit({"fix": "fix\n"}, "Fix", ref="refs/heads/release/1", on="main")
    assert "r1: only internal fix" in run(world, 1, "verify")
    assert run(world, 0, "export", "--branch", "main") == "nothing to export\n"

    world.internal.commit({"a": "corp.example\n"})
    report = run(world, 1, "export", "--json")
    assert (report["error"]["kind"], report["commits"][0]["subject"]) == ("leak", "Fix")
    assert {name: branch["ok"] for name, branch in report["branches"].items()} == {"main": False, "r1": True}
    assert world.public.files("r1")["fix"] == "fix\n"


def test_a_folder_for_the_export_must_be_new_or_empty(world):
    (world.root / "link").symlink_to("folder")
    assert "link to nothing" in run(world, 2, "export", "--to-folder", str(world.root / "link"))
    (world.root / "folder").mkdir()
    assert "exported 2 files" in run(world, 0, "export", "--to-folder", str(world.root / "link"))
    assert "is not empty" in run(world, 2, "export", "--to-folder", str(world.root / "folder"))
