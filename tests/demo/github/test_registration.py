import json
import re
import time

from yarl import URL

MANIFEST = {"url": "http://127.0.0.1:1", "redirect_url": "http://127.0.0.1:1/back"}


async def send(scene, path, **form):
    async with scene.session.post(scene.github.url + path, data=form, allow_redirects=False) as reply:
        reply.page = await reply.text()
        return reply


async def register(scene, name):
    asked = await send(scene, "/organizations/acme/settings/apps/new?state=s1", manifest=json.dumps(MANIFEST))
    return await send(scene, re.search('action="([^"]*)"', asked.page)[1], name=name)


async def test_a_code_makes_one_private_app_once_and_within_the_hour(scene, monkeypatch):
    assert "already taken" in (await register(scene, "Robot")).page
    first, second = [URL((await register(scene, name)).headers["Location"]) for name in ("My Näme", "late")]
    assert (first.path, first.query["state"]) == ("/back", "s1")
    made = await scene.call("POST", f"/app-manifests/{first.query['code']}/conversions")
    assert (made.status, made.data["slug"], made.data["owner"]["login"]) == (201, "my-name", "acme")
    assert (await scene.call("POST", f"/app-manifests/{first.query['code']}/conversions")).status == 404
    assert (await send(scene, "/apps/my-name/installations/new", account="outsider")).status == 403
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert (await scene.call("POST", f"/app-manifests/{second.query['code']}/conversions")).status == 404


async def test_a_manifest_that_github_would_refuse_is_refused(scene):
    for changes, words in [
        ({"url": ""}, "must be a full URL"),
        ({"callback_url": "http://127.0.0.1:1"}, "not a permitted key"),
        ({"default_events": ["installation"]}, "events unsupported: installation"),
        ({"default_events": ["push"]}, "not supported by permissions: push"),
        ({"default_permissions": {"workflows": "read"}}, "permissions unsupported: workflows"),
        ({"hook_attributes": {"url": "https://bot.example.com"}}, "Hook url is not supported"),
    ]:
        reply = await send(scene, "/settings/apps/new", manifest=json.dumps(MANIFEST | changes))
        assert (reply.status, words in reply.page) == (422, True)
