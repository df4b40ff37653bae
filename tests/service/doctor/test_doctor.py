"""`doctor`, against the local GitHub. Each fault is made, found, and named with its remedy."""

import asyncio
import contextlib
import json
import shlex
import sqlite3
import time
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from bot.cli.settings import server_config
from bot.config.mirror.schema import load_mirror
from bot.config.server import permissions
from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import read_settings
from bot.github import inspection
from bot.model.apps import HookAttempt, Protection, Ruleset
from bot.model.controls import Pause, Target
from bot.service.controls import pauses
from bot.service.doctor import app, examine, machine, mirrors
from bot.store import replicas
from tests.mirror.world import World
from tests.support.command import run
from tests.support.controls import operate
from tests.support.mirror_scene import change_mirror_file
from tests.support.network import free_port
from tests.support.pages import ROOT
from tests.support.stage import RULE_FILE


def settings_of(stage, **changes):
    return read_settings(stage.environment | {f"PULLWRIGHT_{name}": value for name, value in changes.items()})


async def errors(stage, **changes):
    """All that is not fine, but for the sign-in, deliveries and required check that a stage lacks."""
    settings = settings_of(stage, **changes)
    found = [one for one in await examine(settings, server_config(settings)) if one.status != "ok"]
    assert all(one.remedy for one in found)
    return [
        f"{one.status} {one.check} {one.subject}: {one.message} -> {one.remedy}"
        for one in found
        if one.check not in ("sign-in", "deliveries") and "merge button" not in one.message
    ]


def assert_starts(found, *starts):
    assert [text[: len(start)] for text, start in zip(found, starts, strict=False)] == list(starts), found
    assert len(found) == len(starts), found


async def test_a_ruleset_that_forbids_the_queues_branches_is_found(stage):
    await stage.set_up("land: {via: squash, queue: {checks: [lint]}}", start=False)
    stage.github.add_ruleset(stage.repo, "top level", "*", ["creation"])
    stage.github.add_ruleset(stage.repo, "bypassed", "~ALL", ["creation"], [stage.app])
    stage.github.add_ruleset(stage.repo, "keep", "**/*", ["deletion"])
    assert_starts(await errors(stage), f"problem branch-rules {stage.repo.full_name}: the ruleset 'keep'")


async def test_a_merge_button_that_skips_the_queue_is_found(stage):
    async def remedies():
        settings = settings_of(stage)
        found = await examine(settings, server_config(settings))
        return [one.remedy for one in found if (one.check, one.status) == ("branch-rules", "warning")]

    await stage.set_up("land: {via: squash}", start=False)
    assert_starts(await remedies(), "Set `land.check` in the rules")
    await stage.maintainer.push(
        stage.repo, "main", {RULE_FILE: "version: 1\nland: {via: squash, check: all}"}
    )
    assert_starts(await remedies(), "Require `all` on main")
    stage.github.protect(stage.repo, "main", ["all"])
    assert await remedies() == []


async def test_missing_permissions_and_events_follow_from_the_rules_and_the_mode(stage):
    rules = "trust: {teams: [acme/partners]}\njobs: {tpu: {workflow: tpu.yml}}\nland: {via: squash}"
    await stage.set_up(rules, start=False)
    stage.github.add_ruleset(stage.repo, "queue", "main", ["merge_queue"])
    assert_starts(
        await errors(stage), f"problem branch-rules {stage.repo.full_name}: GitHub's merge queue would merge"
    )
    stage.github.protect(stage.repo, "main", ["tpu"])
    assert await errors(stage) == []

    for name in ("members", "actions", "workflows", "organization_projects"):
        del stage.app.permissions[name], stage.installation.permissions[name]
    stage.installation.permissions["contents"] = "read"
    stage.app.events = [event for event in stage.app.events if event not in ("merge_group", "check_run")]
    found = sorted(await errors(stage))
    assert_starts(
        found,
        "problem event acme: is not sent merge_group, for merge queue -> Subscribe",
        "problem permission acme: has not accepted contents:write, for landing",
        "problem permission acme: lacks actions:write, for workflow jobs -> Set Actions to Read and write",
        "problem permission acme: lacks members:read, for teams",
        "warning permission acme: lacks workflows:write",
    )
    assert f"/settings/installations/{stage.installation.id}" in found[1]
    assert_starts(
        sorted(await errors(stage, MODE="shadow")),
        "problem event",
        "problem permission acme: lacks members",
    )
    assert await errors(stage, MODE="off") == []


async def test_a_dashboard_needs_an_admin_and_a_team_of_admins_must_be_readable(stage):
    await stage.set_up(start=False)
    del stage.app.permissions["members"], stage.installation.permissions["members"]
    settings = settings_of(stage, CLIENT_ID=stage.app.client_id, CLIENT_SECRET="any")
    for admins, message in (([], "nobody is an admin"), (["Acme/operators"], "lacks members:read")):
        found = await examine(settings, ServerConfig(version=1, admins=admins))
        [trouble] = [one for one in found if one.status != "ok" and one.check != "deliveries"]
        assert trouble.message.startswith(message)


async def test_an_agreement_that_outsiders_cannot_sign_is_found(stage):
    await stage.set_up("cla: {agreement: acme}", start=False)
    sign_in = {"CLIENT_ID": stage.app.client_id, "CLIENT_SECRET": "any"}
    field = {"fields": {"name": {"label": "Name"}}}
    company = {"companies": {"partner": {"name": "Partner", "version": "1", "managers": [1]}}}
    for public, changes, terms, expected in (
        (True, sign_in, field, ("ok", "anyone can sign in")),
        (False, sign_in, field, ("problem", "nobody outside can sign it")),
        (False, sign_in, company, ("problem", "no outside manager")),
        (False, sign_in, {}, ("warning", "must comment `/cla sign`")),
        (True, {}, field, ("problem", "sign-in is off")),
        (False, {}, {}, ("ok", "by comment")),
    ):
        stage.app.public = public
        agreement = {"version": "1", "text": stage.folder / "cla.md"} | terms
        found = await examine(
            settings_of(stage, **changes), ServerConfig(version=1, agreements={"acme": agreement})
        )
        [cla] = [one for one in found if one.check == "cla"]
        assert cla.status == expected[0] and expected[1] in cla.message


async def test_an_unserved_installation_is_named_and_is_a_problem_only_if_the_server_file_expects_it(stage):
    await stage.set_up(server={"modes": {"second/*": "live"}}, start=False)
    second = stage.github.add_org("second")
    strangers = [stage.github.install(stage.app, login).id for login in ("outsider", "second")]
    found = await errors(stage)
    assert_starts(
        found, "problem installation second: the App is", "warning installation outsider: the App is"
    )
    assert f"add {second.id} to `accounts`" in found[0]
    assert not [call.path for call in stage.calls() if any(str(id) in call.path for id in strangers)]


async def test_rules_that_are_broken_unmet_or_unreadable_never_pass_for_fine(stage):
    await stage.set_up("cla: {agreement: other}\njobs: {big: {run: 'true', accelerator: gpu}}", start=False)
    await stage.github.add_repo("acme/broken", {".github/pullwright.yaml": "version: 1\nsise: {}\n"})
    found = await errors(stage)
    assert_starts(
        found,
        "problem rules acme/library: they need the agreement `other` and a way to run `big`",
        "problem rules acme/broken: .github/pullwright.yaml:2:1:",
    )
    stage.github.faults.fail("POST", "/graphql", times=None)
    settings = settings_of(stage)
    found = await examine(settings, server_config(settings), ["acme/Library", "acme/absent"])
    assert [(one.check, one.subject, one.status) for one in found if "acme" in one.subject] == [
        ("rules", "acme/library", "unknown"),
        ("installation", "acme/absent", "problem"),
    ]
    stage.github.suspend(stage.installation)
    assert_starts(await errors(stage), "problem installation acme: it is suspended")


async def test_a_mirror_needs_both_sides_the_workflows_permission_and_a_way_past_branch_rules(stage):
    await stage.set_up("land: {via: mirror}", mirror={}, start=False)
    github, repo = stage.github, stage.repo
    github.add_ruleset(repo, "history", "main", ["deletion", "non_fast_forward"])
    github.add_ruleset(repo, "bypassed", "main", ["update"], bypass=[stage.app])
    before = stage.git(stage.internal, "for-each-ref"), dict(repo.refs)
    assert await errors(stage) == []
    assert (stage.git(stage.internal, "for-each-ref"), repo.refs) == before
    assert stage.writes() == []
    assert not (stage.folder / "data").exists()

    github.add_ruleset(repo, "reviews", "main", ["pull_request"])
    github.protect(repo, "main")
    del stage.app.permissions["workflows"], stage.installation.permissions["workflows"]
    stage.internal.rename(stage.folder / "moved.git")
    assert_starts(
        await errors(stage),
        "problem branch-rules acme/library, branch main: the ruleset 'reviews' (pull_request) stops",
        "unknown branch-rules acme/library, branch main: it has classic protection",
        "problem permission acme: lacks workflows:write, for mirror",
        "problem mirror acme/library, internal side: it cannot be read",
    )

    (stage.folder / "moved.git").rename(stage.internal)
    repo.rulesets.clear()
    github.protect(repo, "main", ["tests"])
    stage.installation.permissions |= {"administration": "read", "workflows": "write", "contents": "read"}
    assert_starts(
        await errors(stage),
        "problem mirror acme/library, public side: it cannot be pushed to",
        "problem branch-rules acme/library, branch main: its protection stops the mirror's pushes: Req",
        "problem permission acme: has not accepted contents:write",
    )


async def test_a_mirrors_lfs_server_and_the_branches_that_its_patterns_match_are_checked(stage):
    await stage.set_up("land: {via: mirror}", mirror={"branches": {"r*": "release/*"}}, start=False)
    for branch in ("r1", "other"):
        stage.git(stage.repo.path, "branch", branch, "main")
        stage.github.add_ruleset(stage.repo, branch, branch, ["update"])
    side = {"url": str(stage.internal), "lfs_url": f"http://127.0.0.1:{free_port()}"}
    change_mirror_file(stage, internal=side)
    assert_starts(
        await errors(stage),
        "problem branch-rules acme/library, branch r1: the ruleset 'r1' (update) stops",
        "problem mirror acme/library, internal side: its Git LFS server cannot be used",
    )

    # The server that `url` implies matters once files are tracked. The local GitHub has none.
    await stage.maintainer.push(stage.repo, "main", {".gitattributes": "*.bin filter=lfs -text\n"})
    assert (await errors(stage))[0].startswith("problem mirror acme/library, public side: its Git LFS server")


@pytest.mark.parametrize(("pin", "status"), [("v1", "ok"), ("v2", "problem")])
def test_a_pinned_side_needs_its_tag_and_no_branch(tmp_path, pin, status):
    world = World(tmp_path)
    world.internal.commit({"a": "a\n"}, ref="refs/tags/v1")
    world.configure(internal={"url": "internal.git", "pin": pin})
    found = mirrors.side("acme/library", world.file, load_mirror(world.file), "internal", True)
    assert (found.status, "pushed" in found.message) == (status, False)


async def test_a_wrong_key_id_or_clock_is_told_apart_and_the_rest_is_unknown(stage, monkeypatch):
    await stage.set_up(start=False)
    for changes in ({"PRIVATE_KEY": stage.github.add_app("other").private_key}, {"APP_ID": "1"}):
        assert_starts(await errors(stage, **changes), "problem key App 1", "unknown permission")
    closed = f"http://127.0.0.1:{free_port()}"
    assert_starts(
        await errors(stage, GITHUB_API_URL=closed), "problem github : cannot reach", "unknown permission"
    )

    fast = SimpleNamespace(time=lambda: time.time() + 600)
    monkeypatch.setattr("gidgethub.apps.time", fast)
    monkeypatch.setattr(inspection, "time", fast)
    assert_starts(await errors(stage), "problem clock : it is 60", "unknown key", "unknown permission")


async def test_the_command_finds_a_wrong_secret_a_loose_file_and_a_dead_pool_and_prints_no_secret(stage):
    dead = f"127.0.0.1:{free_port()}"
    await stage.set_up(server={"endpoints": {"lab": {"url": f"http://{dead}", "repos": ["acme/*"]}}})
    secret, stage.app.webhook_secret = stage.app.webhook_secret, "changed on GitHub"
    stage.github.ping(stage.app)
    await stage.github.drain()
    stage.app.webhook_url = f"http://{dead}/webhook?key=in-the-query"
    (file := stage.folder / "secret").write_text(secret)
    file.chmod(0o644)
    changes = {
        "PULLWRIGHT_WEBHOOK_SECRET": "",
        "PULLWRIGHT_WEBHOOK_SECRET_FILE": str(file),
        "PULLWRIGHT_DATABASE_URL": f"postgresql://bot:db-password@{dead}/bot",
        "PULLWRIGHT_STORAGE_URL": f"file://{stage.folder}/absent",
    }
    done = await asyncio.to_thread(run, "doctor", "--json", env=stage.environment | changes, status=1)
    report = json.loads(done.stdout)
    found = {one["check"]: one for one in report["findings"] if one["status"] != "ok"}
    assert set(found) == {"key-file", "database", "storage", "sign-in", "webhook", "deliveries", "pool"}
    assert "another webhook secret" in found["deliveries"]["message"]
    assert f"chmod 600 {file}" in found["key-file"]["remedy"]
    assert not report["ok"]
    assert not any(text in done.stdout + done.stderr for text in (secret, "db-password", "in-the-query"))


async def test_a_pause_and_replicas_that_share_no_storage_are_read_from_the_running_database(stage):
    await stage.set_up()
    assert list(machine.in_operation(settings_of(stage))) == []
    await stage.service.db.run(replicas.beat, "second", "second", "1", 60, False)
    await stage.service.db.run(
        pauses.put, Pause(Target("landing"), "admin", "A release", stage.service.now())
    )
    found = machine.in_operation(settings_of(stage))
    assert [(one.check, one.status) for one in found] == [("storage", "problem"), ("pause", "warning")]
    operate(stage, "pause", "export", "acme/library", "--reason", "A leak")
    for finding in list(machine.in_operation(settings_of(stage)))[1:]:
        operate(stage, *shlex.split(finding.remedy.split("`")[1])[1:])
    assert operate(stage, "pause")["paused"] == []


async def test_rules_for_a_feature_that_is_off_and_an_agreement_with_no_way_to_sign_are_problems(stage):
    await stage.set_up("cla: {agreement: acme}\ncommands: {cla: [write]}", private=True, start=False)
    assert_starts(await errors(stage), "problem cla acme: sign-in is off, so nobody outside can sign it")
    assert_starts(
        await errors(stage, FEATURES="labels"), "problem rules acme/library: those for `cla` do nothing"
    )


def test_bad_settings_and_files_exit_2_and_the_rest_is_still_checked(tmp_path):
    changes = {"PULLWRIGHT_PRIVATE_KEY": "nonsense", "PULLWRIGHT_CONFIG": "absent.yaml"}
    printed = run("doctor", cwd=tmp_path, env=changes, status=2).stdout
    assert all(
        words in printed for words in ("not the RSA key", "absent.yaml:1:1", "ok       git", "unknown: 1")
    )
    assert list(tmp_path.iterdir()) == []


def test_the_databases_revision_is_read_without_touching_it(tmp_path):
    settings, file = read_settings({"PULLWRIGHT_DATA_DIR": str(tmp_path)}), tmp_path / "pullwright.db"
    for revision, status in (("0001", "warning"), ("9999", "problem")):
        with contextlib.closing(sqlite3.connect(file)) as database:
            database.executescript(
                "PRAGMA journal_mode=WAL; DROP TABLE IF EXISTS alembic_version;"
                f"CREATE TABLE alembic_version AS SELECT '{revision}' AS version_num"
            )
        before = file.read_bytes()
        assert machine.database(settings).status == status
        assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], before)
    file.write_text("not a database" * 100)
    assert machine.database(settings).status == "problem"
    assert machine.database(replace(settings, database_url="mysql://x/y")).status == "problem"


@pytest.mark.parametrize(("said", "status"), [("2.38.5", "problem"), ("2.100.0", "ok"), ("?", "unknown")])
def test_gits_version_is_compared_as_numbers(tmp_path, monkeypatch, said, status):
    (tmp_path / "git").write_text(f"#!/bin/sh\necho 'git version {said}'\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert machine.git().status == status


@pytest.mark.parametrize(
    ("newest_first", "status"),
    [((), "warning"), ((202, 503), "ok"), ((202, 0, 202), "warning"), ((404, 202), "problem")],
)
def test_deliveries_are_judged_by_the_newest(newest_first, status):
    assert app.deliveries([HookAttempt(datetime.now(UTC), code) for code in newest_first]).status == status


def test_branch_rules_that_cannot_be_judged_are_not_called_fine():
    rulesets = [Ruleset("a", ("update",), None), Ruleset("b", ("max_file_size",), False)]
    found = mirrors.judge_rules("", "", rulesets, Protection((), complete=True))
    assert [one.status for one in found] == ["unknown", "warning"]


def test_the_manual_has_the_table_of_permissions():
    assert permissions.table() in (ROOT / "docs/operating/setup.md").read_text()
