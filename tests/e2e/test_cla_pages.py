"""Signing on the page, and companies' lists."""

import asyncio
import html
import re
import subprocess

from bot.store import repos
from tests.support.browser import chromium, fetch, start_with_sign_in, visiting
from tests.support.cla import CLA, agreement, restart_with, state, summary
from tests.support.command import run
from tests.support.controls import invoke, operate

RULES = "cla: {agreement: acme}"
FIELDS = {
    "name": {"label": "Legal name"},
    "email": {"label": "E-mail", "type": "email"},
    "news": {"label": "Send me news", "type": "checkbox", "required": False},
}
FILLED = {"field-name": "=Private Näme", "field-email": "private@home.example", "agree": "on"}
LIST = "/cla/acme/companies/partner"


def partner(stage, **more):
    company = {"name": "Partner Ltd", "version": "1", "managers": [stage.triager.id]}
    return {"companies": {"partner": company | more}}


async def hidden_fields(stage, client, path):
    page = (await fetch(client, stage.url + path)).page
    return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page))


async def post(stage, client, path, **fields):
    data = await hidden_fields(stage, client, path) | fields
    reply = await fetch(client, stage.url + path, "POST", data=data)
    await stage.settle()
    return reply


async def remove(stage, client, name):
    page = (await fetch(client, stage.url + LIST)).page
    [id] = re.findall(rf'value="(\w+)" aria-label="Remove {name}"', page)
    await post(stage, client, LIST, remove=id)


async def test_a_real_browser_signs_and_a_manager_adds_a_colleague_and_the_checks_turn_green(stage):
    await start_with_sign_in(stage, RULES, server=agreement(fields=FIELDS, **partner(stage)))
    employee = stage.github.add_user("employee")
    own, theirs = await stage.open(), await stage.open(author=employee)
    link = re.search(r"\((http\S+?)\)", await summary(stage, own))[1]
    async with chromium() as page:
        await page.goto(link)
        await page.get_by_text("You grant us a licence").wait_for()
        await page.get_by_role("link", name="Sign in with GitHub to sign").click()
        await page.get_by_role("button", name="outsider").click()
        await page.get_by_label("Legal name").fill("Private Name")
        await page.get_by_label("E-mail").fill("private@home.example")
        await page.get_by_label("I have read this agreement").check()
        await page.get_by_role("button", name="Sign as outsider").click()
        await page.get_by_text("You have signed.").wait_for()
        await stage.settle()
        assert [await state(stage, number) for number in (own, theirs)] == ["success", "failure"]

        await page.context.clear_cookies()
        await page.goto(stage.url + LIST)
        await page.get_by_role("button", name="triager").click()
        await page.get_by_label("Login, team or domain").fill("@Employee")
        await page.get_by_role("button", name="Add").click()
        await page.get_by_text("Added by triager").wait_for()
        await stage.settle()
        assert await state(stage, theirs) == "success"
        assert "artner" not in await summary(stage, theirs) + await stage.status(theirs)

        await page.get_by_role("button", name="Remove employee").click()
        await page.get_by_text("triager removed employee").wait_for()
        await stage.settle()
        assert await state(stage, theirs) == "failure"


async def test_only_a_whole_form_for_the_text_that_was_shown_signs(stage):
    await start_with_sign_in(stage, RULES, server=agreement(fields=FIELDS))
    number = await stage.open()
    assert "do not belong in a comment" in await stage.say(stage.outsider, number, "/cla sign")
    async with visiting(stage, stage.outsider) as client:
        for change, status in [({"csrf": "x"}, 403), ({"agree": ""}, 422), ({"field-name": " "}, 422)]:
            assert (await post(stage, client, "/cla/acme", **FILLED | change)).status == status
        reply = await post(stage, client, "/cla/acme", **FILLED | {"field-email": '"><b>'})
        assert "Write an address" in reply.page and "<b>" not in reply.page and "Private Näme" in reply.page

        shown = await hidden_fields(stage, client, "/cla/acme")
        (stage.folder / "cla.md").write_text("You grant us *everything*. <script>x</script>\n")
        await restart_with(stage, fields=FIELDS)
        reply = await fetch(client, f"{stage.url}/cla/acme", "POST", data=shown | FILLED)
        assert reply.status == 409
        assert "<em>everything</em>" in reply.page and "<script>" not in reply.page
        assert await state(stage, number) == "failure"

        await post(stage, client, "/cla/acme", **FILLED)
    assert await state(stage, number) == "success"
    record = operate(stage, "cla", "export")
    [entry], texts = record["entries"], {one["sha256"]: one["text"] for one in record["texts"]}
    assert (entry["account_id"], entry["version"]) == (stage.outsider.id, "1")
    assert "everything" in texts[entry["sha256"]] and "licence" in texts[shown["sha256"]]


async def test_personal_details_stay_private_and_can_be_erased_while_the_signature_stands(stage, capfd):
    await start_with_sign_in(stage, RULES, server=agreement(fields=FIELDS))
    number = await stage.open()
    async with visiting(stage, stage.outsider) as client:
        page = (await post(stage, client, "/cla/acme", **FILLED)).page
    sent = repr([call.request for call in stage.calls()])
    assert "home.example" not in page + sent + "".join(capfd.readouterr())

    def on_disk():
        """By another process, as closing the file in this one would drop the server's lock on it."""
        found = subprocess.run(["grep", "-rqa", "home.example", stage.folder / "data"], check=False)
        return found.returncode == 0

    table = invoke(stage.environment, "cla", "export")
    assert ",private@home.example,'=Private Näme" in table.stdout
    assert on_disk()
    await asyncio.to_thread(run, "cla", "erase", "outsider", env=stage.environment)
    assert not on_disk()
    await stage.look_again("pull", number)
    assert await state(stage, number) == "success"


async def test_a_domain_covers_only_an_address_that_github_links_to_that_account(stage):
    await start_with_sign_in(stage, RULES, server=agreement(**partner(stage)))
    employee, lookalike = map(stage.github.add_user, ("employee", "lookalike"))
    employee.account.email, lookalike.account.email = "e@Partner.example", "l@notpartner.example"
    covered, other = await stage.open(author=employee), await stage.open(author=lookalike)
    borrowed = await stage.open(message="Change\n\nCo-authored-by: E <e@partner.example>")
    await stage.push(borrowed, {"b": "b"}, author=("outsider", "outsider@partner.example"))
    async with visiting(stage, stage.triager) as client:
        for name in ("users.noreply.github.com", "gmail.com", "p\u0430rtner.example", "*.partner.example"):
            assert (await post(stage, client, LIST, kind="domain", name=name)).status == 422
        await post(stage, client, LIST, kind="domain", name="@partner.example")
    assert [await state(stage, one) for one in (covered, other)] == ["success", "failure"]
    assert "Not signed by `@outsider`. No account has the address" in await summary(stage, borrowed)
    for person in (employee, stage.outsider):
        async with visiting(stage, person) as client:
            page = (await fetch(client, f"{stage.url}/cla/acme")).page
        assert ("while you commit with your partner.example address" in page) == (person is employee)
        assert ("may cover you already" in page) == (person is not employee)

    await restart_with(stage, **partner(stage, domains=["other.example"]))
    assert await state(stage, covered) == "failure"
    await restart_with(stage, version="2", also_accepts=["1"], **partner(stage))
    assert await state(stage, covered) == "success"
    await restart_with(stage, version="2", **partner(stage))
    assert await state(stage, covered) == "failure"


async def test_a_team_in_the_companys_own_organisation_covers_its_members(stage):
    github = stage.github
    github.add_org("partner")
    await github.add_repo("partner/tools", {"a": "a"})
    github.install(stage.app, "acme")
    theirs = github.install(stage.app, "partner")
    github.add_team("partner/devs", [stage.triager, stage.outsider])
    github.add_team("acme/secret", [stage.admin])
    await start_with_sign_in(stage, RULES, server=agreement(**partner(stage)))
    member, newcomer = await stage.open(), await stage.open(author=stage.colleague)
    async with visiting(stage, stage.triager) as client:
        refusals = {"acme/secret": "you must belong to acme", "partner/none": "no team called"}
        for name, said in refusals.items():
            assert said in (await post(stage, client, LIST, kind="team", name=name)).page
        await post(stage, client, LIST, kind="team", name="Partner/devs")
        assert [await state(stage, one) for one in (member, newcomer)] == ["success", "failure"]
        assert (
            "The agreement of Partner Ltd covers triager"
            in (await fetch(client, f"{stage.url}/cla/acme")).page
        )

        github.add_team("partner/devs", [stage.triager, stage.outsider, stage.colleague])
        github.faults.fail("GET", "/teams/devs/memberships", times=None)
        await stage.say(stage.colleague, newcomer, "/cla check", failing=True)
        assert await state(stage, newcomer) == "queued"
        github.faults.clear()
        await stage.settle()
        assert await state(stage, newcomer) == "success"
        await remove(stage, client, "partner/devs")
    assert (await stage.states(member))[CLA] == "failure"
    # The company's installation is not served: its token reads members, and nothing else.
    minted = [call.reply for call in stage.calls() if call.path.endswith(f"/{theirs.id}/access_tokens")]
    assert {tuple(one["permissions"]) for one in minted} == {("metadata", "members")}
    assert [one.name for one in await stage.service.db.run(repos.active)] == ["acme/library"]


async def test_only_a_manager_sees_or_changes_a_list_and_a_listing_follows_the_account(stage):
    await start_with_sign_in(stage, RULES, server=agreement(**partner(stage)))
    async with visiting(stage, stage.outsider) as client:
        assert "Partner" not in (await fetch(client, f"{stage.url}/cla/acme")).page
        reply = await post(stage, client, LIST, kind="account", name="outsider")
        assert reply.status == 404 and str(stage.outsider.id) in reply.page and "Partner" not in reply.page
    async with visiting(stage, stage.triager) as client:
        assert (await post(stage, client, LIST, kind="account", name="outsider", csrf="x")).status == 403
        for name, said in {"nobody": "no account", "acme": "an organisation", "../app": "Write a"}.items():
            assert said in html.unescape((await post(stage, client, LIST, kind="account", name=name)).page)
        await post(stage, client, LIST, kind="account", name="outsider")
    stage.github.rename_user(stage.outsider, "renamed")
    numbers = await stage.open(), await stage.open(author=stage.github.add_user("outsider"))
    assert [await state(stage, one) for one in numbers] == ["success", "failure"]

    saved, elsewhere = stage.folder / "all.json", {"PULLWRIGHT_DATA_DIR": str(stage.folder / "new")}
    await stage.stop()
    invoke(stage.environment, "cla", "export", "-o", saved)
    invoke(elsewhere, "cla", "import", saved)
    assert invoke(elsewhere, "cla", "export", "--json").stdout == saved.read_text()
    assert '"company": "partner"' in saved.read_text()
