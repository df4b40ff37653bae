"""Each lander, given several commits at once."""

from bot.model.records import Landing
from bot.service.landing.landers import ClearedCommit, GitHubMerge, MirrorImport
from bot.service.pulls.snapshot import evaluate
from bot.service.sync.lookup import find_mirror
from bot.store import repos


async def cleared(stage, *changes):
    """Open a pull request for each change. Returns the repository's context, and their heads in order."""
    numbers = [await stage.open(files, settle=False) for files in changes]
    await stage.settle()
    context = await stage.service.contexts.open(await stage.service.db.run(repos.find, stage.repo.id))
    pulls = [(await evaluate(context, stage.service.sources, number)).snapshot.pull for number in numbers]
    return context, [
        ClearedCommit(pull, Landing(pull.head, "main", "started", stage.service.now())) for pull in pulls
    ]


async def test_merging_stops_at_the_first_commit_that_does_not_land(stage):
    await stage.set_up()
    context, commits = await cleared(stage, {"a.py": "one\n"}, {"a.py": "clashes\n"}, {"b.py": "two\n"})
    outcomes = await GitHubMerge(context, await context.reader.repo(), "squash").land(commits)
    assert [outcome.action for outcome in outcomes] == ["merge", None]
    assert [await stage.merged(commit.pull.number) for commit in commits] == [True, False, False]


async def test_commits_are_imported_in_the_order_given(stage):
    await stage.set_up(mirror={})
    context, commits = await cleared(stage, {"a.py": "one\n"}, {"b.py": "two\n"})
    outcomes = await MirrorImport(await find_mirror(context)).land(commits[::-1])
    assert [outcome.state for outcome in outcomes] == ["imported", "imported"]
    added = stage.git(stage.internal, "log", "-2", "--format=", "--name-only", "main").split()
    assert [path.rpartition("/")[2] for path in added] == ["a.py", "b.py"]
