import pytest

from bot.demo.github import Refusal


async def test_labels_ignore_case_and_are_made_on_first_use(scene):
    number, repo, robot = await scene.propose(), scene.repo, scene.robot
    await robot.label(repo, number, "Area/C# core", "other")
    await robot.label(repo, number, "area/c# CORE")
    assert await robot.labels(repo, number) == {"Area/C# core", "other"}
    await robot.unlabel(repo, number, "AREA/c# core")
    with pytest.raises(Refusal, match="404"):
        await robot.unlabel(repo, number, "Area/C# core")
    assert scene.actions() == ["opened", "labeled", "labeled", "unlabeled"]
    for body, reason in [({"name": "OTHER"}, "already_exists"), ({"name": "x" * 51}, "invalid")]:
        with pytest.raises(Refusal, match=reason):
            await robot.request("POST", f"{scene.API}/labels", body)


async def test_labels_are_renamed_replaced_cleared_and_deleted(scene):
    number, repo, robot = await scene.propose(), scene.repo, scene.robot
    on_issue = f"{scene.API}/issues/{number}/labels"
    await robot.label(repo, number, "a", "b")
    await robot.request("PATCH", f"{scene.API}/labels/a", {"new_name": "c", "color": "00ff00"})
    assert (await robot.request("GET", f"{scene.API}/labels/C"))["color"] == "00ff00"
    await robot.request("DELETE", f"{scene.API}/labels/b")
    assert await robot.labels(repo, number) == {"c"}
    await robot.request("PUT", on_issue, {"labels": ["d"]})
    assert await robot.labels(repo, number) == {"d"}
    await robot.request("DELETE", on_issue)
    assert await robot.labels(repo, number) == set()


async def test_comments_are_edited_limited_reacted_to_and_deleted(scene):
    number, repo, robot = await scene.propose(), scene.repo, scene.robot
    comment = await robot.comment(repo, number, "é" * 65536)
    for body in ("x" * 65537, " "):
        with pytest.raises(Refusal, match="422"):
            await robot.edit_comment(repo, comment, body)
    scene.time += 5
    await robot.edit_comment(repo, comment, "shorter")
    path = f"{scene.API}/issues/comments/{comment}"
    shown = await robot.request("GET", path)
    assert shown["updated_at"] > shown["created_at"] and shown["performed_via_github_app"]["slug"] == "robot"
    twice = [
        (await scene.call("POST", f"{path}/reactions", robot.token, {"content": "+1"})).status for _ in "12"
    ]
    assert (twice, await robot.reactions(repo, comment)) == ([201, 200], ["+1"])
    await robot.delete_comment(repo, comment)
    await scene.outsider.edit_comment(repo, await scene.outsider.comment(repo, number, "mine"), "still mine")
    assert [each["body"] for each in await robot.comments(repo, number)] == ["still mine"]
    assert scene.actions("issue_comment") == ["created", "edited", "deleted", "created", "edited"]
    assert "pull_request" in scene.events("issue_comment")[0]["issue"]


async def test_strangers_are_silently_not_assigned(scene):
    path = f"{scene.API}/issues/{await scene.propose()}/assignees"
    scene.github.add_user("stranger")
    issue = await scene.robot.request("POST", path, {"assignees": ["stranger", "nobody", "MAINTAINER"]})
    assert [each["login"] for each in issue["assignees"]] == ["maintainer"]
    assert (await scene.robot.request("DELETE", path, {"assignees": ["maintainer"]}))["assignees"] == []
    assert scene.actions() == ["opened", "assigned", "unassigned"]


async def test_a_review_request_fails_whole_and_is_met_by_a_review(scene):
    number, repo, robot = await scene.propose(), scene.repo, scene.robot
    path = f"{scene.API}/pulls/{number}/requested_reviewers"
    scene.github.add_team("acme/core")
    for unfit in (scene.outsider, scene.github.add_user("stranger"), "nobody", "acme/none"):
        with pytest.raises(Refusal, match="422"):
            await robot.request_review(repo, number, scene.maintainer, unfit)
    assert await robot.request("GET", path) == {"users": [], "teams": []}
    await robot.request_review(repo, number, scene.maintainer, "acme/core")
    await scene.maintainer.review(repo, number, "COMMENT")
    asked = await scene.ask(
        "reviewRequests(first: 5) {nodes {requestedReviewer {...on Team {combinedSlug}}}}"
    )
    assert asked["reviewRequests"]["nodes"] == [{"requestedReviewer": {"combinedSlug": "acme/core"}}]
    await robot.request("DELETE", path, {"reviewers": [], "team_reviewers": ["core"]})
    assert scene.actions()[1:] == ["review_requested", "review_requested", "review_request_removed"]


async def test_reviews_keep_their_commit_and_dismissal_rewrites_their_state(scene):
    number, repo, maintainer = await scene.propose(), scene.repo, scene.maintainer
    with pytest.raises(Refusal, match="your own"):
        await scene.outsider.review(repo, number)
    newer = await scene.outsider.push(scene.fork, "change", {"b": "b"})
    stale = await maintainer.review(repo, number, commit=scene.head)
    await scene.github.add_user("stranger").review(repo, number, "REQUEST_CHANGES")
    path = f"{scene.API}/pulls/{number}/reviews"
    await maintainer.request("PUT", f"{path}/{stale}", {"body": "On second thoughts"})
    await maintainer.dismiss(repo, number, stale)
    listed = [(each["state"], each["commit_id"]) for each in await maintainer.pages(path)]
    assert listed == [("DISMISSED", scene.head), ("CHANGES_REQUESTED", newer)]
    states = [each["review"]["state"] for each in scene.events("pull_request_review")]
    assert states == ["approved", "changes_requested", "approved", "dismissed"]


async def test_a_comment_on_the_diff_and_an_edit_to_it_are_announced(scene):
    number, repo = await scene.propose(), scene.repo
    await scene.maintainer.comment_on_diff(repo, number, "a", "Hm.")
    comment = repo.pulls[number].reviews[0].comments[0].id
    with pytest.raises(Refusal, match="403"):
        await scene.outsider.edit_comment_on_diff(repo, comment, "Fine.")
    await scene.maintainer.edit_comment_on_diff(repo, comment, "No.")
    told = [(each["action"], each["comment"]["body"]) for each in scene.events("pull_request_review_comment")]
    assert told == [("created", "Hm."), ("edited", "No.")]


async def test_a_completed_run_stays_completed_and_each_post_is_a_new_run(scene):
    await scene.propose()
    repo, robot = scene.repo, scene.robot
    first = await robot.set_check(repo, scene.head, "tests", None)
    path = f"{scene.API}/check-runs/{first}"
    await robot.request("PATCH", path, {"conclusion": "failure"})
    run = await robot.request("PATCH", path, {"status": "queued"})
    assert (run["status"], run["conclusion"], run["pull_requests"]) == ("completed", "failure", [])
    second = await robot.set_check(repo, scene.head, "tests")
    assert (await robot.checks(repo, scene.head))["tests"]["id"] == second
    every = await robot.pages(f"{scene.API}/commits/{scene.head}/check-runs?filter=all", "check_runs")
    assert [each["id"] for each in every] == [second, first]
    with pytest.raises(Refusal, match="403"):
        await scene.github.as_app(scene.github.add_app("other"), "acme").request(
            "PATCH", path, {"name": "mine"}
        )


NOTE = {"path": "core.py", "start_line": 1, "end_line": 1, "annotation_level": "failure", "message": "Wrong"}
BUTTON = {"label": "Again", "description": "Run it again", "identifier": "again"}


async def test_a_run_that_breaks_a_limit_is_not_made(scene):
    scene.conforms, head = False, scene.repo.tip("main")
    for fields in [
        {"output": {"title": "t", "summary": "é" * 32768}},
        {"output": {"summary": "no title"}},
        {"output": {"title": "t", "summary": "s", "annotations": [NOTE] * 51}},
        {
            "output": {
                "title": "t",
                "summary": "s",
                "annotations": [NOTE | {"end_line": 2, "start_column": 1}],
            }
        },
        {"actions": [BUTTON] * 4},
        {"actions": [BUTTON | {"label": "x" * 21}]},
        {"status": "completed"},
        {"conclusion": "stale"},
        {"started_at": "yesterday"},
        {"head_sha": "f" * 40},
    ]:
        with pytest.raises(Refusal, match="422"):
            await scene.robot.request(
                "POST", f"{scene.API}/check-runs", {"name": "x", "head_sha": head} | fields
            )
    assert await scene.robot.checks(scene.repo, head) == {}


async def test_annotations_append_and_buttons_reach_only_the_owner(scene):
    repo, robot, head = scene.repo, scene.robot, scene.repo.tip("main")
    scene.github.install(scene.github.add_app("other"), "acme")
    run = await robot.set_check(repo, head, "tests", "failure")
    for _ in range(2):
        fields = {"output": {"summary": "s", "annotations": [NOTE]}, "actions": [BUTTON]}
        suite = (await robot.request("PATCH", f"{scene.API}/check-runs/{run}", fields))["check_suite"]["id"]
    assert len(await robot.annotations(repo, run)) == 2
    before = len(scene.github.deliveries)
    scene.github.press_button(repo, run, "again", scene.maintainer)
    await scene.maintainer.rerun_check(repo, run)
    await scene.maintainer.rerun_suite(repo, suite)
    assert [(each.app.slug, each.event, each.action) for each in scene.github.deliveries[before:]] == [
        ("robot", "check_run", "requested_action"),
        ("robot", "check_run", "rerequested"),
        ("robot", "check_suite", "rerequested"),
    ]
    assert (await robot.request("GET", f"{scene.API}/check-runs/{run}"))["conclusion"] == "failure"
    assert (await robot.pages(f"{scene.API}/commits/main/check-suites", "check_suites"))[0][
        "status"
    ] == "queued"


async def test_the_latest_status_of_each_context_counts(scene):
    head, path = scene.repo.tip("main"), f"{scene.API}/commits/main"
    combined = []
    for context, state in [("a", "failure"), ("b", "pending"), ("a", "success"), ("b", "success")]:
        await scene.maintainer.set_status(scene.repo, head, context, state)
        combined.append((await scene.robot.request("GET", f"{path}/status"))["state"])
    assert combined == ["failure", "failure", "pending", "success"]
    assert len(await scene.robot.pages(f"{path}/statuses")) == len(scene.events("status")) == 4


async def test_single_records_can_be_read_back(scene):
    number, robot = await scene.propose(), scene.robot
    review = await scene.maintainer.review(scene.repo, number)
    assert (await robot.request("GET", f"{scene.API}/pulls/{number}/reviews/{review}"))["state"] == "APPROVED"
    assert await scene.outsider.fork(scene.repo) is scene.fork
    assert [fork["full_name"] for fork in await robot.pages(f"{scene.API}/forks")] == ["outsider/library"]
    installation = await scene.call("GET", f"/app/installations/{scene.installation.id}", scene.jwt())
    assert installation.data["account"]["login"] == "acme"


async def test_a_suite_concludes_with_its_worst_latest_run(scene):
    await scene.maintainer.push(scene.repo, "side", {"a": "a"})
    number = await scene.maintainer.open_pull(scene.repo, scene.repo, "side", "Side")
    rising = ["neutral", "success", "failure", "timed_out", "cancelled", "action_required"]
    for conclusion in ["skipped", *rising]:
        await scene.robot.set_check(scene.repo, scene.repo.tip("side"), conclusion, conclusion)
    suites = [each["check_suite"] for each in scene.events("check_suite", "completed")]
    assert [suite["conclusion"] for suite in suites] == ["neutral", *rising]
    assert [pull["number"] for pull in suites[0]["pull_requests"]] == [number]
