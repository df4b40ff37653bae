"""Forms as people really use them: slowly, in two tabs, twice, and while GitHub is down."""

import asyncio
import re

from bot.model.cla import ListChange, Listing
from bot.model.people import Account
from bot.service.cla import companies
from bot.service.controls import pauses
from tests.e2e.test_cla_pages import FIELDS, FILLED, LIST, RULES, hidden_fields, partner, post
from tests.support.browser import fetch, start_with_sign_in, text_of, visiting
from tests.support.cla import agreement, state
from tests.support.controls import operate


async def follow(stage, client, reply, words):
    [address] = re.findall(rf'href="([^"]+)">{words}<', reply.page)
    return await fetch(client, stage.url + address)


async def test_a_signature_survives_an_old_session_a_cancelled_sign_in_two_tabs_and_a_double_click(stage):
    await start_with_sign_in(stage, RULES, server=agreement(fields=FIELDS))
    form = f"{stage.url}/cla/acme"
    async with visiting(stage, stage.outsider) as client:
        for blank in ("\u200b", "\u3164", "\u2800 \ufe0f", "\u202e\u00ad"):
            assert (
                "Fill this in"
                in (await post(stage, client, "/cla/acme", **FILLED | {"field-name": blank})).page
            )
        old = await hidden_fields(stage, client, "/cla/acme")
        await stage.wait(3601)
        expired = await fetch(client, form, "POST", data=old | FILLED)
        asked = await follow(stage, client, expired, "Sign in and go back")
        cancelled = await fetch(client, asked.url, "POST", data={"cancel": "1"})
        first, second = [await follow(stage, client, cancelled, "Try again") for _ in range(2)]
        back = await fetch(client, first.url, "POST", data={"login": "outsider"})
        assert (str(back.url), 'value="=Private Näme"' in back.page) == (form, True)
        assert not operate(stage, "cla", "export")["entries"]

        shown = await hidden_fields(stage, client, "/cla/acme")
        assert str((await fetch(client, second.url, "POST", data={"login": "outsider"})).url) == form
        replies = await asyncio.gather(*(fetch(client, form, "POST", data=shown | FILLED) for _ in range(3)))
    assert all("You have signed" in one.page for one in replies)
    assert sum("sent more than once" in one.page for one in replies) == 2
    assert len(operate(stage, "cla", "export")["entries"]) == 1


async def test_a_list_takes_no_free_mail_and_a_remove_works_or_says_that_it_did_not(stage):
    await start_with_sign_in(stage, RULES, server=agreement(**partner(stage)))
    listing = Listing("acme", "partner", "domain", "hotmail.co.uk")
    change = ListChange("old", "add", listing, Account(9, "manager"), stage.service.now())
    await stage.service.db.run(companies.record, change)
    stage.outsider.account.email = "someone@hotmail.co.uk"
    assert await state(stage, await stage.open()) == "failure"
    async with visiting(stage, stage.triager) as client:
        refused = await post(stage, client, LIST, kind="domain", name="Yahoo.co.jp")
        assert (refused.status, "covers nobody" in refused.page) == (422, True)
        added = await post(stage, client, LIST, kind="account", name="colleague")
        [id] = re.findall(r'value="(\w+)" aria-label="Remove colleague"', added.page)
        await post(stage, client, LIST, remove=id)
        await post(stage, client, LIST, kind="account", name="colleague")
        assert "Remove colleague" not in (await post(stage, client, LIST, remove=id)).page
        assert "Nothing was removed" in (await post(stage, client, LIST, remove="unknown")).page


async def test_a_pause_that_fails_says_so_and_keeps_its_narrow_choice(stage):
    stage.github.add_team("acme/operators", [stage.admin])
    await start_with_sign_in(stage, server={"admins": ["acme/operators"]})
    address, pause = f"{stage.url}/admin/pause", {"what": "export", "repo": stage.repo.id, "reason": "a leak"}
    chosen = ['"export" selected', f'"{stage.repo.id}" selected']
    async with visiting(stage, stage.admin) as client:
        pause["csrf"] = (await hidden_fields(stage, client, "/admin"))["csrf"]
        for change in ({"repo": ""}, {"what": "pool", "repo": ""}, {"reason": " "}):
            reply = await fetch(client, address, "POST", data=pause | change)
            assert reply.status == 400
        assert all(one in reply.page for one in chosen)

        stage.github.faults.fail("GET", "/memberships/", 502, times=None)
        reply = await fetch(client, address, "POST", data=pause)
        assert (reply.status, "Nothing was paused" in reply.page) == (503, True)
        stage.github.faults.clear()

        await stage.wait(3601)
        expired = await fetch(client, address, "POST", data=pause)
        assert "Nothing was changed" in text_of(expired.page)
        asked = await follow(stage, client, expired, "Sign in and go back")
        back = await fetch(client, asked.url, "POST", data={"login": "admin"})
        assert all(one in back.page for one in (*chosen, "Your pause was not made", 'value="a leak"'))
    assert (await stage.service.db.run(pauses.read)).all == ()
