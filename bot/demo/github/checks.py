"""Check suites, and the events about them and their runs."""

from typing import Any

from bot.demo.github.access import grants
from bot.demo.github.hub import Hub
from bot.demo.github.objects import Commit
from bot.demo.github.records import Account, App, CheckRun, CheckSuite, Repo


def suite_for(hub: Hub, repo: Repo, app: App, commit: Commit, branch: str | None = None) -> CheckSuite:
    suites = repo.suites.setdefault(commit.oid, [])
    if not any(suite.app is app for suite in suites):
        suites.append(CheckSuite(hub.world.new_id(), app, commit, branch, hub.world.now()))
    return next(suite for suite in suites if suite.app is app)


def start_workflow(hub: Hub, repo: Repo, app: App, commit: Commit, workflow: str, event: str) -> None:
    """Create the suite of a new workflow run. It is listed first, so the App's next checks go into it."""
    suite = CheckSuite(hub.world.new_id(), app, commit, None, hub.world.now(), workflow=workflow, event=event)
    repo.suites.setdefault(commit.oid, []).insert(0, suite)


def request_suites(hub: Hub, repo: Repo, commit: Commit, branch: str, actor: Account) -> None:
    """After a push to the repository itself, create a suite for each App that can write checks."""
    opened = {suite.app for suite in repo.suites.get(commit.oid, [])}
    for installation in hub.world.installations_on(repo):
        if grants(installation.permissions, "checks=write") and installation.app not in opened:
            announce_suite(
                hub, repo, suite_for(hub, repo, installation.app, commit, branch), "requested", actor
            )


def announce_suite(hub: Hub, repo: Repo, suite: CheckSuite, action: str, sender: Account) -> None:
    payload = {"action": action, "check_suite": hub.shapes.suite(repo, suite)}
    hub.outbox.announce("check_suite", repo, sender, payload, None if action == "completed" else suite.app)


def announce_run(
    hub: Hub, repo: Repo, suite: CheckSuite, run: CheckRun, action: str, sender: Account, **extra: Any
) -> None:
    shape = hub.shapes.check_run(repo, suite, run) | {"check_suite": hub.shapes.suite(repo, suite)}
    only = None if action in ("created", "completed") else suite.app
    hub.outbox.announce("check_run", repo, sender, {"action": action, "check_run": shape, **extra}, only)
