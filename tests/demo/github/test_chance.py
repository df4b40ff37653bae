"""The seeded faults."""

from collections import Counter

import aiohttp


async def test_a_flaky_api_fails_before_and_after_the_effect_and_spares_people(scene):
    token, statuses = await scene.mint(), []
    scene.github.faults.flaky(0.5, seed=1)
    for name in range(40):
        try:
            statuses.append(
                (await scene.call("POST", f"{scene.API}/labels", token, {"name": f"n{name}"})).status
            )
        except aiohttp.ClientError:
            statuses.append(0)
    assert {0, 201} < set(statuses) <= {0, 201, 500, 502, 503, 504}
    assert 10 < statuses.count(201) < len(await scene.maintainer.pages(f"{scene.API}/labels")) < 40


async def test_unreliable_webhooks_are_lost_doubled_and_overtaken(scene):
    await scene.github.drain()
    scene.received.clear()
    scene.github.faults.unreliable_webhooks(0.6, seed=1)
    before = {one.guid for one in scene.github.deliveries}
    for number in range(30):
        scene.github._hub.outbox.send(scene.app, "ping", scene.events("ping")[0] | {"zen": str(number)})
    await scene.github.drain()
    sent = {one.guid: int(one.payload["zen"]) for one in scene.github.deliveries if one.guid not in before}
    heard = [sent[headers["X-GitHub-Delivery"]] for headers, _ in scene.received]
    assert len(sent) == 30
    assert {Counter(heard)[number] for number in range(30)} == {0, 1, 2}
    assert heard != sorted(heard)
