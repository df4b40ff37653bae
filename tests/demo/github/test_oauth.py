from urllib.parse import parse_qs

from yarl import URL

CALLBACK = "http://127.0.0.1:1/back"


async def authorize(scene, **query):
    scene.app.callback_url = CALLBACK
    url, query = f"{scene.github.url}/login/oauth/authorize", {"client_id": scene.app.client_id, **query}
    async with scene.session.post(
        url, params=query, data={"login": "outsider"}, allow_redirects=False
    ) as reply:
        return reply.status, URL(reply.headers.get("Location", "")).query


async def exchange(scene, code, **form):
    form = {"client_id": scene.app.client_id, "client_secret": scene.app.client_secret, "code": code, **form}
    async with scene.session.post(f"{scene.github.url}/login/oauth/access_token", data=form) as reply:
        assert reply.status == 200
        return {name: value for name, [value] in parse_qs(await reply.text()).items()}


async def test_a_code_gives_its_owners_token_once(scene):
    _, answer = await authorize(scene, state="s")
    assert answer["state"] == "s"
    token = (await exchange(scene, answer["code"]))["access_token"]
    assert (await scene.call("GET", "/user", token)).data["id"] == scene.outsider.id
    assert await exchange(scene, answer["code"]) == {"error": "bad_verification_code"}


async def test_only_a_known_app_and_its_own_callback_get_a_code(scene):
    assert (await authorize(scene, client_id="unknown"))[0] == 404
    assert (await authorize(scene, redirect_uri=f"{CALLBACK}/other"))[0] == 400


async def test_a_private_app_signs_in_only_its_owners_members_and_is_hidden_from_others(scene):
    scene.app.public = False
    assert await authorize(scene) == (404, {})
    assert (await scene.call("GET", f"/apps/{scene.app.slug}", scene.outsider.token)).status == 404
    scene.github.add_team(f"{scene.app.owner.login}/staff", [scene.outsider])
    assert "code" in (await authorize(scene))[1]
    assert (await scene.call("GET", f"/apps/{scene.app.slug}", scene.outsider.token)).status == 200
