import time

import pytest

from bot.demo.github import Refusal


async def test_a_jwt_must_be_signed_by_the_app_and_be_short_lived(scene):
    now, other = int(time.time()), scene.github.add_app("other")
    for good in (scene.jwt(), scene.jwt(iss=scene.app.client_id)):
        assert (await scene.call("GET", "/app", good)).data["slug"] == "robot"
    bad = [
        scene.jwt(key=other.private_key),
        scene.jwt(iss="1"),
        scene.jwt(exp=now - 1),
        scene.jwt(exp=now + 700),
        scene.jwt(iat=now + 100),
        scene.robot.token,
        "a.b.c",
        None,
    ]
    assert [(await scene.call("GET", "/app", token)).status for token in bad] == [401] * len(bad)
    assert (await scene.call("GET", scene.API, scene.jwt())).status == 401


async def test_an_app_finds_only_its_own_installations(scene):
    foreign = scene.github.install(scene.github.add_app("other"), "acme")
    listed = await scene.call("GET", "/app/installations", scene.jwt())
    assert [each["id"] for each in listed.data] == [scene.installation.id]
    assert (await scene.call("GET", f"{scene.API}/installation", scene.jwt())).data[
        "id"
    ] == scene.installation.id
    assert (await scene.call("GET", f"/app/installations/{foreign.id}", scene.jwt())).status == 404
    assert (
        await scene.call("POST", f"/app/installations/{foreign.id}/access_tokens", scene.jwt())
    ).status == 404


async def test_a_token_is_narrowed_to_its_repositories_and_permissions(scene):
    await scene.github.add_repo("acme/secret", {"a": "a"}, private=True)
    token = await scene.mint(repositories=["library"], permissions={"contents": "read"})
    listed = await scene.call("GET", "/installation/repositories", token)
    assert [repo["name"] for repo in listed.data["repositories"]] == ["library"]
    assert (await scene.call("GET", "/repos/acme/secret", token)).status == 404
    assert (await scene.call("GET", "/repos/acme/secret", await scene.mint())).status == 200
    refused = await scene.call("POST", f"{scene.API}/labels", token, {"name": "x"})
    assert (refused.status, refused.data["message"]) == (403, "Resource not accessible by integration")
    assert refused.headers["X-Accepted-GitHub-Permissions"] == "issues=write; pull_requests=write"


@pytest.mark.parametrize(
    "scope", [{"permissions": {"administration": "read"}}, {"repositories": ["nothing"]}]
)
async def test_a_token_cannot_be_wider_than_its_installation(scene, scope):
    path = f"/app/installations/{scene.installation.id}/access_tokens"
    assert (await scene.call("POST", path, scene.jwt(), scope)).status == 422


async def test_a_token_ends_by_real_time_revocation_suspension_or_removal(scene, monkeypatch):
    async def status(token):
        return (await scene.call("GET", scene.API, token)).status

    first, second = await scene.mint(), await scene.mint()
    scene.time += 86400
    assert await status(first) == 200
    with monkeypatch.context() as patch:
        later = time.time() + 3601
        patch.setattr(time, "time", lambda: later)
        assert await status(first) == 401
    await scene.call("DELETE", "/installation/token", first)
    assert (await status(first), await status(second)) == (401, 200)
    scene.github.suspend(scene.installation)
    assert await status(second) == 403
    scene.github.suspend(scene.installation, False)
    scene.github.uninstall(scene.installation)
    assert await status(second) == 401
    assert scene.actions("installation") == ["created", "suspend", "unsuspend", "deleted"]


async def test_an_installation_on_chosen_repositories_writes_only_there(scene):
    other = await scene.github.add_repo("acme/other", {"a": "a"})
    scene.github.install(scene.app, "acme", [other])
    with pytest.raises(Refusal, match="403"):
        await scene.robot.request("POST", f"{scene.API}/labels", {"name": "x"})
    await scene.robot.request("POST", "/repos/acme/other/labels", {"name": "x"})
    assert scene.actions("installation_repositories") == ["added", "removed"]


async def test_roles_show_as_github_rounds_them(scene):
    seen = []
    for role in (None, "triage", "maintain", "admin"):
        scene.github.set_role(scene.repo, scene.outsider, role)
        reply = await scene.robot.request("GET", f"{scene.API}/collaborators/OUTSIDER/permission")
        seen.append((reply["permission"], reply["role_name"]))
    assert seen == [("read", "read"), ("read", "triage"), ("write", "maintain"), ("admin", "admin")]
    await scene.github.add_repo("acme/secret", private=True)
    reply = await scene.robot.request("GET", "/repos/acme/secret/collaborators/outsider/permission")
    assert reply["permission"] == "none"


async def test_an_outsider_may_comment_but_not_label_merge_or_edit_others(scene):
    number, outsider = await scene.propose(), scene.outsider
    await outsider.comment(scene.repo, number, "hello")
    theirs = await scene.maintainer.comment(scene.repo, number, "hello")
    for act in (
        outsider.label(scene.repo, number, "ready"),
        outsider.merge(scene.repo, number),
        outsider.edit_comment(scene.repo, theirs, "changed"),
        outsider.set_status(scene.repo, scene.head, "ci"),
        scene.maintainer.set_check(scene.repo, scene.head, "cla"),
    ):
        with pytest.raises(Refusal, match="403"):
            await act


async def test_teams_need_the_members_permission(scene):
    scene.github.add_team("acme/core", [scene.maintainer])
    team, token = "/orgs/acme/teams/core", await scene.mint()
    assert (await scene.call("GET", f"{team}/memberships/maintainer", token)).data["state"] == "active"
    assert (await scene.call("GET", f"{team}/memberships/outsider", token)).status == 404
    assert (await scene.call("GET", "/orgs/acme/members/maintainer", token)).status == 204
    assert [each["login"] for each in await scene.robot.pages(f"{team}/members")] == ["maintainer"]
    narrow = await scene.mint(permissions={"contents": "read"})
    assert (await scene.call("GET", f"{team}/members", narrow)).status == 403


async def test_a_renamed_user_keeps_their_id_and_their_repository_redirects(scene):
    await scene.propose()
    scene.github.rename_user(scene.outsider, "newcomer")
    assert (await scene.robot.request("GET", "/users/newcomer"))["id"] == scene.outsider.id
    assert (await scene.robot.request("GET", f"/user/{scene.outsider.id}"))["login"] == "newcomer"
    assert (await scene.call("GET", "/users/outsider")).status == 404
    assert (await scene.call("GET", "/repos/outsider/library")).status == 301
    assert (await scene.outsider.request("GET", "/repos/outsider/library"))["full_name"] == "newcomer/library"


async def test_a_deleted_user_is_a_ghost_in_rest_and_null_in_graphql(scene):
    number = await scene.propose()
    assert (await scene.outsider.request("GET", "/user"))["login"] == "outsider"
    scene.github.delete_user(scene.outsider)
    assert (await scene.maintainer.pull(scene.repo, number))["user"]["login"] == "ghost"
    assert set((await scene.ask("author {login} headRepositoryOwner {login}")).values()) == {None}
    assert (await scene.call("GET", "/user", scene.outsider.token)).status == 401
