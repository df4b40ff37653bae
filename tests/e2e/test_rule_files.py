import msgspec

from bot.config.rules.inheritance import RuleFiles
from bot.store import repos
from tests.support.stage import RULE_FILE

GOOD = 'review: {approvals: 1}\njobs: {tests: {run: "true"}}\nland: {via: merge}\n'
LABEL = "version: 1\nlabels: {%s: {when: {paths: ['*']}}}\n"


async def test_broken_rules_grant_and_land_nothing_until_a_pull_request_mends_them(stage):
    await stage.set_up(GOOD)
    number = await stage.open()
    await stage.set_rules(GOOD + "reveiw: {}\n")
    check = (await stage.checks(number))["pullwright/rules"]
    assert check["conclusion"] == "failure"
    assert f"{RULE_FILE}:5:1: unknown key `reveiw`; did you mean `review`?" in check["output"]["summary"]
    await stage.say(stage.maintainer, number, "/lgtm\n/test")
    assert await stage.runs(number) == ()
    assert not await stage.merged(number)

    await stage.stop()
    await stage.start()
    mend = await stage.open({RULE_FILE: "version: 1\n" + GOOD + "labels: {}\n"})
    await stage.approve(mend)
    assert not await stage.merged(mend)
    await stage.say(stage.maintainer, mend, "/test")
    assert await stage.merged(mend)
    assert await stage.merged(number)
    assert (await stage.states(number))["pullwright/rules"] == "success"


async def test_stored_rules_that_are_now_refused_stop_landing_and_still_judge_their_mending(stage):
    text = "review: {approvals: 2}\nland: {via: merge, when: {not: {labels: %s}}}\n"
    await stage.set_up(refused := text % "'wip|hold'")
    stored = msgspec.json.encode(RuleFiles(RULE_FILE, f"version: 1\n{refused}".encode())).decode()
    await stage.service.db.run(repos.set_good_rules, stage.repo.id, stored)
    number, mend = await stage.open(), await stage.open({RULE_FILE: "version: 1\n" + text % "[wip, hold]"})
    await stage.admin.label(stage.repo, number, "hold")
    for person in (stage.maintainer, stage.colleague):
        await stage.approve(number, person)
    check = (await stage.checks(number))["pullwright/rules"]
    assert check["conclusion"] == "failure" and "regular expression" in check["output"]["summary"]

    await stage.approve(mend)
    assert not await stage.merged(mend)
    await stage.approve(mend, stage.colleague)
    assert [await stage.merged(one) for one in (mend, number)] == [True, False]


async def test_a_pull_requests_own_rules_are_checked_on_their_lines_and_never_obeyed(stage):
    await stage.set_up(GOOD)
    number = await stage.open({RULE_FILE: "version: 1\nreview: {approvals: many}\nsize:\n  exlude: []\n"})
    check = (await stage.checks(number))["pullwright/rules"]
    notes = await stage.admin.annotations(stage.repo, check["id"])
    assert [(note["path"], note["start_line"]) for note in notes] == [(RULE_FILE, 2), (RULE_FILE, 4)]
    await stage.say(stage.maintainer, number, "/lgtm\n/test")
    assert not await stage.merged(number)

    await stage.push(number, {RULE_FILE: LABEL % "mine" + "jobs: {mine: {run: 'true'}}\n"})
    await stage.settle()
    assert await stage.states(number) == {"pullwright/rules": "success", "tests": "queued"}
    assert "mine" not in await stage.labels(number)


async def test_the_impact_report_names_what_would_change_and_then_it_does(stage):
    await stage.set_up("review: {approvals: 2}\nland: {via: merge}")
    docs = await stage.open({"docs/a.md": "a\n"}, title="@admin `Docs` | <b>")
    approved, untouched = await stage.open(), await stage.open()
    await stage.approve(approved)
    new = """version: 1
labels: {docs: {when: {paths: [docs/]}}}
jobs: {spell: {run: "true", when: {labels: [docs]}}}
review: {approvals: 1}
land: {via: merge}
"""
    calls = len(stage.github.calls)
    number = await stage.open({RULE_FILE: new})
    output = (await stage.checks(number))["pullwright/rules"]["output"]
    assert output["title"] == "Valid; changes 2 of 3 open pull requests"
    assert f"| `` #{docs} @admin `Docs` ¦ <b> `` | gains `docs` | gains `spell` |  |" in output["summary"]
    assert f"| `#{approved} Change things` |  |  | becomes ready |" in output["summary"]
    assert {
        call.request["variables"].get("number") for call in stage.calls(calls) if call.path == "/graphql"
    } == {number, None}

    await stage.approve(number)
    await stage.approve(number, stage.colleague)
    assert "docs" in await stage.labels(docs)
    assert [await stage.merged(one) for one in (number, approved, untouched)] == [True, True, False]


async def test_the_owners_default_applies_where_there_is_no_file_and_follows_its_changes(stage):
    defaults = await stage.github.add_repo("acme/.github", {RULE_FILE: LABEL % "first"})
    stage.github.set_role(defaults, stage.admin, "admin")
    await stage.set_up(None)
    number = await stage.open()
    assert "first" in await stage.labels(number)
    await stage.admin.push(defaults, "main", {RULE_FILE: LABEL % "second"})
    await stage.settle()
    assert "second" in await stage.labels(number)


async def test_rules_extend_a_public_file_but_never_quote_a_private_one(stage):
    await stage.github.add_repo(
        "acme/shared", {"base.yaml": (LABEL % "shared" + "extends: prow\n").encode("utf-16")}
    )
    await stage.github.add_repo("acme/secret", {"plan.yaml": "codename: bluebird\n"}, private=True)
    await stage.set_up("extends: acme/shared:base.yaml")
    assert await stage.labels(await stage.open()) == {"shared", "size/S"}
    number = await stage.open({RULE_FILE: "version: 1\nextends: acme/secret:plan.yaml\n"})
    summary = (await stage.checks(number))["pullwright/rules"]["output"]["summary"]
    assert "cannot read `acme/secret:plan.yaml`" in summary
    assert "codename" not in summary
