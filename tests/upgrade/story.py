"""One scripted story on the local GitHub, which a release lives through once and the tests replay.

What people do is played afresh each time. What the release wrote in answer is recorded, and sent again in
a replay. Each step starts from a fixed id and a recorded time, so ids and commits come out the same.
"""

import itertools
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from bot.demo.github import LocalGitHub
from tests.support.jobs import FAILING_TESTS, rules
from tests.support.stage import FILES, Stage, lines

PUBLIC_URL = "https://pullwright.example"
GREEN, FAILED, HELD, UNSIGNED, LONG, MERGED, STORED = NUMBERS = range(1, 8)
_FIRST_ID, _IDS_A_STEP = 2_000_000, 10_000
_BUILD = (
    'echo "cache holds: $(cat "$STASH/note" 2>/dev/null)"; echo kept > "$STASH/note"; echo built > out.txt'
)


class SetClock:
    """Stands still at the time that it was last given."""

    def __init__(self, now):
        self.now = now

    def __call__(self):
        return self.now


def _rules(started):
    half_a_day_later = datetime.fromtimestamp(started + 12 * 3600, UTC)
    jobs = {
        "build": {"run": _BUILD, "artifacts": ["out.txt"], "caches": ["stash"]},
        "test": {"run": f"test ! -e broken || {{ {FAILING_TESTS}; }}", "needs": ["build"]},
        "docs": {"run": "true", "when": {"paths": ["docs/"]}},
        "after": {"run": "echo landed", "triggers": ["landed"]},
        "nightly": {"run": "echo nightly", "schedule": f"0 {half_a_day_later.hour} * * *"},
    }
    return rules(
        jobs,
        trust={"settle": "1s"},
        review={"approvals": 1, "hold_label": "hold", "request_owners": True},
        cla={"agreement": "acme", "signed_label": "cla: yes"},
        land={"via": "squash", "auto": False, "check": "ready"},
        labels={"core": {"when": {"paths": ["core/"]}}},
        comments={"hello": {"text": "Welcome, {author}!"}},
    )


@asynccontextmanager
async def opening_scene(folder, started):
    """A stage with the story's repository, and no server yet."""
    clock = SetClock(started)
    async with LocalGitHub(folder / "github", clock) as github:
        stage = Stage(github, clock, folder)
        await stage.set_up(
            _rules(started),
            FILES | {".github/CODEOWNERS": "core/ @maintainer\n"},
            server={"caches": {"stash": {"env": "STASH", "repos": ["acme/*"]}}},
            start=False,
        )
        stage.environment["PULLWRIGHT_PUBLIC_URL"] = PUBLIC_URL
        try:
            yield stage
        finally:
            await stage.stop()


def add_object_store(stage):
    (stage.folder / "objects").mkdir(exist_ok=True)
    stage.environment["PULLWRIGHT_STORAGE_URL"] = (stage.folder / "objects").as_uri()


def set_next_id(stage, id):
    stage.github._world._ids = itertools.count(id)


def begin_step(stage, index, now):
    stage.clock.now = now
    set_next_id(stage, _FIRST_ID + index * _IDS_A_STEP)


async def steps(stage):
    """Act, and yield whenever it is the bot's turn. The last pull request comes with an object store."""
    repo, maintainer, colleague, outsider = stage.repo, stage.maintainer, stage.colleague, stage.outsider
    yield "the server starts"
    await stage.open({"core/green.py": lines(12)}, outsider, settle=False)
    await stage.open({"broken": "x\n"}, colleague, settle=False)
    await stage.open({"core/held.py": lines(60)}, colleague, settle=False)
    await stage.open({"docs/new.md": lines(3)}, stage.triager, settle=False, body="/help")
    await stage.open({"core/long.py": lines(3)}, colleague, settle=False)
    await stage.open({"core/merged.py": lines(3)}, colleague, settle=False)
    yield "pull requests are opened"
    await outsider.comment(repo, GREEN, "/cla sign")
    await colleague.comment(repo, FAILED, "/cla sign")
    await maintainer.comment(repo, GREEN, "/ok-to-test")
    await maintainer.comment(repo, HELD, "/hold until the release")
    await maintainer.comment(repo, LONG, "/hold")
    await outsider.comment(repo, FAILED, "/lgtm")
    remark = await colleague.comment(repo, FAILED, "I will look at it.")
    yield "first commands"
    for index in range(105):
        await outsider.comment(repo, LONG, f"Remark {index}")
    await maintainer.comment(repo, LONG, "/unhold")
    await colleague.comment(repo, LONG, "/help")
    await colleague.comment(repo, FAILED, "/retest\n/assign colleague")
    await colleague.edit_comment(repo, remark, "/retest")
    for number in (GREEN, HELD, MERGED):
        await maintainer.review(repo, number)
    await maintainer.comment(repo, HELD, "/merge")
    yield "reviews and a long thread"
    await maintainer.comment(repo, MERGED, "/merge")
    yield "a merge"
    yield "the operator adds an object store"
    await stage.open({"core/stored.py": lines(3)}, colleague, settle=False)
    yield "a last pull request"


async def shown(stage):
    """What GitHub shows of each pull request, and the checks on the default branch."""

    async def checks(commit):
        found = await stage.admin.checks(stage.repo, commit)
        return {name: [one["id"], one["conclusion"], one["external_id"]] for name, one in found.items()}

    tip = stage.repo.tip("main")
    result = {"main": {"repo": stage.repo.id, "head": tip, "checks": await checks(tip)}}
    for number in NUMBERS:
        pull, comments = await stage.pull(number), await stage.admin.comments(stage.repo, number)
        result[str(number)] = {
            "author": pull["user"]["id"],
            "head": pull["head"]["sha"],
            "merged": pull["merged"],
            "labels": sorted(label["name"] for label in pull["labels"]),
            "checks": await checks(pull["head"]["sha"]),
            "comments": [one["id"] for one in comments if not one["body"].startswith("Remark")],
        }
    return result


async def replay(stage, recording):
    """Bring GitHub to where the release left it, with no server running."""
    webhook_url, stage.app.webhook_url = stage.app.webhook_url, None
    bot, script = stage.github.as_app(stage.app, "acme"), steps(stage)
    for index, step in enumerate(recording["steps"]):
        begin_step(stage, index, step["at"])
        assert await anext(script) == step["name"], "the story has changed; record it again"
        for write in step["writes"]:
            if write["id"]:
                set_next_id(stage, write["id"])
            await bot.request(write["method"], write["path"], write["json"])
    assert await shown(stage) == recording["shown"], "the local GitHub has changed; record the story again"
    # The release has had all of these.
    stage.github.deliveries.clear()
    stage.app.webhook_url = webhook_url
    begin_step(stage, len(recording["steps"]), stage.clock.now + 600)
