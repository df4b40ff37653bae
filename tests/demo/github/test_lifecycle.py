import pytest

from bot.demo.github import Refusal
from bot.git import Repository


async def test_the_diff_starts_at_the_merge_base_and_knows_renames_and_binaries(scene):
    guide = Repository(scene.repo.path).read("main", "docs/guide.md")
    files = {"docs/guide.md": None, "guide\tnew.md": guide + b"more\n", "core.py": None, "logo": b"\0\1"}
    await scene.outsider.fork(scene.repo)
    await scene.maintainer.push(scene.repo, "main", {"unrelated": "x\n"})
    number = await scene.propose(files)
    listed = await scene.robot.pages(f"{scene.API}/pulls/{number}/files")
    assert [
        (f["filename"], f["status"], f.get("previous_filename"), f["additions"], f["deletions"])
        for f in listed
    ] == [
        ("core.py", "removed", None, 0, 1),
        ("guide\tnew.md", "renamed", "docs/guide.md", 1, 0),
        ("logo", "added", None, 0, 0),
    ]
    assert listed[0]["patch"] == "@@ -1 +0,0 @@\n-one" and "patch" not in listed[2]
    nodes = (await scene.ask("files(first: 5) {nodes {changeType}}"))["files"]["nodes"]
    assert [each["changeType"] for each in nodes] == ["DELETED", "RENAMED", "ADDED"]


async def test_lists_stop_at_3000_files_and_250_commits_but_totals_do_not(scene):
    fork = await scene.outsider.fork(scene.repo)
    commits = [(f"Step {n}", {f"d{n}/{m}": "x\n" for m in range(12)}) for n in range(251)]
    await scene.outsider.push_many(fork, "big", commits)
    number = await scene.outsider.open_pull(scene.repo, fork, "big", "Big")
    pull, path = await scene.robot.pull(scene.repo, number), f"{scene.API}/pulls/{number}"
    assert (pull["changed_files"], pull["additions"], pull["commits"]) == (3012, 3012, 251)
    assert [
        len(await scene.robot.request("GET", f"{path}/files?per_page=100&page={n}")) for n in (30, 31)
    ] == [100, 0]
    assert len(await scene.robot.request("GET", f"{path}/commits?per_page=100&page=3")) == 50
    last = (await scene.ask("commits(last: 1) {totalCount nodes {commit {message}}}"))["commits"]
    assert last == {"totalCount": 251, "nodes": [{"commit": {"message": "Step 249"}}]}


async def test_only_a_reachable_head_makes_a_pull_request_merged(scene):
    number, repo = await scene.propose(), scene.repo
    await scene.maintainer.push(repo, "main", {"core.py": "two\n"}, f"The same change\n\nCloses #{number}")
    await scene.maintainer.push(repo, "other", merge=scene.head)
    assert (await scene.ask("state"))["state"] == "OPEN"
    merge = await scene.robot.push(repo, "main", merge=scene.head)
    assert await scene.ask("state mergeCommit {oid}") == {"state": "MERGED", "mergeCommit": {"oid": merge}}
    closed = scene.events("pull_request", "closed")[0]
    assert (closed["pull_request"]["merged"], closed["sender"]["login"]) == (True, "robot[bot]")
    with pytest.raises(Refusal, match="422"):
        await scene.outsider.edit_pull(repo, number, state="open")


async def test_merging_an_older_head_leaves_it_open(scene):
    await scene.propose()
    await scene.outsider.push(scene.fork, "change", {"later": "x"})
    await scene.robot.push(scene.repo, "main", merge=scene.head)
    assert (await scene.ask("state"))["state"] == "OPEN"


@pytest.mark.parametrize(
    ("method", "parents", "added"), [("merge", 2, 3), ("squash", 1, 1), ("rebase", 1, 2)]
)
async def test_each_merge_method_writes_its_history(scene, method, parents, added):
    number, git = await scene.propose(), Repository(scene.repo.path)
    await scene.outsider.push(scene.fork, "change", {"second": "2"})
    base = await scene.maintainer.push(scene.repo, "main", {"meanwhile": "m"})
    result = await scene.maintainer.merge(scene.repo, number, method)
    assert git.resolve("main") == result == (await scene.robot.pull(scene.repo, number))["merge_commit_sha"]
    assert [git.read(result, path) for path in ("core.py", "second", "meanwhile")] == [b"two\n", b"2", b"m"]
    assert len(git.line("log", "-1", "--format=%P", result).split()) == parents
    assert git.line("rev-list", "--count", f"{base}..{result}") == str(added)
    assert scene.actions().count("closed") == 1 and scene.events("push")[-1]["after"] == result


async def test_the_merge_api_refuses_drafts_moved_heads_missing_checks_and_conflicts(scene):
    number, repo = await scene.propose(draft=True), scene.repo

    async def refusal(sha):
        reply = await scene.call("PUT", f"{scene.API}/pulls/{number}/merge", scene.robot.token, {"sha": sha})
        return reply.status, (await scene.robot.pull(repo, number))["mergeable_state"]

    assert await refusal(scene.head) == (405, "draft")
    await scene.outsider.mark_ready(repo, number)
    assert await refusal("0" * 40) == (409, "clean")
    scene.github.protect(repo, "main", ["cla"], bypass=[scene.maintainer])
    await scene.robot.set_check(repo, scene.head, "cla", "failure")
    assert await refusal(scene.head) == (405, "blocked")
    await scene.robot.set_check(repo, scene.head, "cla", "neutral")
    assert (await scene.ask("mergeStateStatus"))["mergeStateStatus"] == "CLEAN"
    await scene.maintainer.push(repo, "main", {"core.py": "three\n"})
    assert await refusal(scene.head) == (405, "dirty")
    scene.github.faults.unknown_mergeable = True
    assert (await scene.ask("mergeable"))["mergeable"] == "UNKNOWN"


async def test_a_push_synchronises_and_only_a_forced_one_is_on_the_timeline(scene):
    await scene.propose()
    second = await scene.outsider.push(scene.fork, "change", {"b": "b"})
    third = await scene.outsider.push(scene.fork, "change", {"c": "c"}, start="main", force=True)
    moves = [(each["before"], each["after"]) for each in scene.events("pull_request", "synchronize")]
    assert moves == [(scene.head, second), (second, third)]
    fields = """timelineItems(last: 9) {
      nodes {...on HeadRefForcePushedEvent {beforeCommit {oid} afterCommit {oid}}}}"""
    assert (await scene.ask(fields))["timelineItems"]["nodes"] == [
        {"beforeCommit": {"oid": second}, "afterCommit": {"oid": third}}
    ]
    assert not scene.events("push") and not scene.events("check_suite")


async def test_the_recorded_base_lags_behind_its_branch(scene):
    await scene.propose()
    old, new = scene.repo.tip("main"), await scene.maintainer.push(scene.repo, "main", {"b": "b"})
    assert await scene.ask("baseRefOid baseRef {target {oid}}") == {
        "baseRefOid": old,
        "baseRef": {"target": {"oid": new}},
    }


async def test_what_cannot_be_opened(scene):
    await scene.propose()
    for branch, title, reason in [
        ("change", "Again", "already exists"),
        ("main", "Nothing", "No commits between"),
        ("absent", "Absent", "'field': 'head'"),
        ("change", "x" * 257, "too long"),
    ]:
        with pytest.raises(Refusal, match=reason):
            await scene.outsider.open_pull(scene.repo, scene.fork, branch, title)


async def test_editing_closing_and_reopening(scene):
    number, repo, author = await scene.propose(), scene.repo, scene.outsider
    await scene.maintainer.push(repo, "release", {"r": "r"})
    await author.edit_pull(repo, number, base="release")
    await author.edit_pull(repo, number, title="Better", body="Why")
    await author.mark_draft(repo, number)
    await author.edit_pull(repo, number, state="closed")
    later = await author.push(scene.fork, "change", {"b": "b"})
    assert (await scene.ask("headRefOid"))["headRefOid"] == scene.head
    assert await author.pages(f"{scene.API}/pulls") == []
    assert len(await author.pages(f"{scene.API}/pulls?state=closed&head=outsider:change&base=release")) == 1
    assert await author.pages(f"{scene.API}/pulls?state=all&head=acme:change") == []
    await author.edit_pull(repo, number, state="open")
    assert (await scene.ask("headRefOid"))["headRefOid"] == later
    await author.delete_branch(scene.fork, "change")
    assert scene.actions() == [
        "opened",
        "edited",
        "edited",
        "converted_to_draft",
        "closed",
        "reopened",
        "closed",
    ]
    assert scene.events("pull_request", "edited")[0]["changes"]["base"]["ref"] == {"from": "main"}


@pytest.mark.parametrize(
    ("by_button", "state", "base", "event"),
    [(True, "OPEN", "main", "AutomaticBaseChangeSucceededEvent"), (False, "CLOSED", "lower", "ClosedEvent")],
)
async def test_a_stacked_pull_request_moves_down_only_if_the_button_deletes_its_base(
    scene, by_button, state, base, event
):
    repo, maintainer = scene.repo, scene.maintainer
    await maintainer.push(repo, "lower", {"a": "a"})
    await maintainer.push(repo, "upper", {"b": "b"}, start="lower")
    lower = await maintainer.open_pull(repo, repo, "lower", "Lower")
    upper = await maintainer.open_pull(repo, repo, "upper", "Upper", base="lower")
    await maintainer.merge(repo, lower)
    await (
        scene.github.delete_merged_branch(repo, lower)
        if by_button
        else maintainer.delete_branch(repo, "lower")
    )
    assert await scene.ask("state baseRefName timelineItems(last: 1) {nodes {__typename}}", upper) == {
        "state": state,
        "baseRefName": base,
        "timelineItems": {"nodes": [{"__typename": event}]},
    }


async def test_the_merge_queue_stacks_entries_and_asks_for_checks(scene):
    first, second = await scene.propose(), await scene.propose({"b": "b"}, "other")
    ahead = await scene.github.enqueue(scene.repo, first)
    mutation = """mutation($in: EnqueuePullRequestInput!) {
      enqueuePullRequest(input: $in) {mergeQueueEntry {position}}}"""
    given = {"pullRequestId": (await scene.ask("id", second))["id"], "expectedHeadOid": ahead}
    with pytest.raises(Refusal, match="was modified"):
        await scene.robot.graphql(mutation, **{"in": given})
    reply = await scene.robot.graphql(mutation, **{"in": given | {"expectedHeadOid": scene.head}})
    assert reply["enqueuePullRequest"]["mergeQueueEntry"] == {"position": 2}
    group = scene.events("merge_group")[1]["merge_group"]
    assert (group["base_sha"], group["head_ref"]) == (
        ahead,
        f"refs/heads/gh-readonly-queue/main/pr-2-{ahead}",
    )
    assert Repository(scene.repo.path).resolve(f"{group['head_ref']}^2") == scene.head
    assert await scene.ask("state isInMergeQueue") == {"state": "OPEN", "isInMergeQueue": True}


async def test_activity_moves_the_update_time_by_the_given_clock(scene):
    number, repo, maintainer = await scene.propose(), scene.repo, scene.maintainer
    times = [(await scene.ask("updatedAt"))["updatedAt"]]
    for act in (
        maintainer.comment(repo, number, "hello"),
        maintainer.review(repo, number),
        maintainer.label(repo, number, "x"),
        scene.outsider.push(scene.fork, "change", {"b": "b"}),
    ):
        scene.time += 60
        await act
        times.append((await scene.ask("updatedAt"))["updatedAt"])
    assert times == [f"2027-01-15T08:0{minute}:00Z" for minute in range(5)]
