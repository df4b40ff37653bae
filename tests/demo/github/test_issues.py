import pytest

from bot.demo.github import Refusal


async def test_an_issue_is_opened_discussed_and_closed_in_one_series_with_the_pull_requests(scene):
    robot, issues = scene.robot, f"{scene.API}/issues"
    made = await robot.request("POST", issues, {"title": "Drift", "body": "Look", "labels": ["mirror"]})
    assert (made["number"], await scene.propose()) == (1, 2)
    await robot.comment(scene.repo, 1, "Still there")
    assert [one["body"] for one in await robot.comments(scene.repo, 1)] == ["Still there"]
    assert "pull_request" not in scene.events("issue_comment")[0]["issue"]

    assert [("pull_request" in one) for one in await robot.pages(issues)] == [True, False]
    assert [one["number"] for one in await robot.pages(f"{issues}?creator=robot[bot]&labels=mirror")] == [1]
    with pytest.raises(Refusal, match="403"):
        await scene.outsider.request("PATCH", f"{issues}/1", {"state": "closed"})
    await robot.request("PATCH", f"{issues}/1", {"state": "closed", "state_reason": "completed"})
    assert [one["body"] for one in await robot.pages(f"{issues}?state=closed")] == ["Look"]

    scene.repo.has_issues = False
    with pytest.raises(Refusal, match="410"):
        await robot.request("POST", issues, {"title": "Again"})
