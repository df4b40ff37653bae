from dataclasses import replace

import pytest

CLA, RULES = "cla/pullwright", "cla: {agreement: acme, exempt: ['helper[bot]', tool@example.com]}"


async def verdict(stage, number):
    check = (await stage.checks(number))[CLA]
    return check["conclusion"] or check["status"], check["output"]["summary"]


async def test_signing_once_turns_all_of_a_persons_pull_requests_green(stage):
    await stage.set_up(RULES)
    first, second = await stage.open(), await stage.open()
    state, summary = await verdict(stage, second)
    assert state == "failure"
    assert f"{stage.url}/cla/acme" in summary
    await stage.say(stage.outsider, first, "/cla sign")
    assert [(await verdict(stage, number))[0] for number in (first, second)] == ["success", "success"]


async def test_every_author_and_co_author_must_sign_and_the_check_names_their_commit(stage):
    await stage.set_up(RULES)
    await stage.admin.push(stage.repo, "main", {"old.py": "x\n"}, "Old\n\nCo-authored-by: Nobody")
    number = await stage.open(
        message=f"Apply a suggestion\n\nCo-authored-by: Someone <{stage.triager.noreply}>"
    )
    theirs = await stage.push(number, {"b.py": "b\n"}, author=("colleague", stage.colleague.email))
    await stage.say(stage.outsider, number, "/cla sign")
    state, summary = await verdict(stage, number)
    assert state == "failure"
    assert f"| `@colleague` | wrote `{theirs[:7]}` | They comment `/cla sign`" in summary
    await stage.say(stage.colleague, number, "/cla sign")
    assert "Not signed by `@triager`." in (await verdict(stage, number))[1]
    await stage.say(stage.triager, number, "/cla sign")
    assert (await verdict(stage, number))[0] == "success"


async def test_an_address_with_no_account_fails_unless_it_is_exempt_exactly(stage):
    await stage.set_up(RULES)
    number = await stage.open(message="Change\n\nCo-authored-by: A tool <tool@example.com>")
    await stage.say(stage.outsider, number, "/cla sign")
    assert (await verdict(stage, number))[0] == "success"
    await stage.push(number, {"b.py": "b\n"}, author=("helper[bot]", "laptop@localhost"))
    await stage.say(stage.outsider, number, "/check-cla")
    state, summary = await verdict(stage, number)
    assert state == "failure"
    assert "`helper[bot] <laptop@localhost>`" in summary


async def test_a_signature_follows_the_account_and_not_the_login(stage):
    await stage.set_up(RULES)
    await stage.say(stage.outsider, await stage.open(), "/cla sign")
    stage.github.rename_user(stage.outsider, "renamed")
    stranger = stage.github.add_user("outsider")
    assert (await verdict(stage, await stage.open()))[0] == "success"
    number = await stage.open(author=stranger)
    assert (await verdict(stage, number))[0] == "failure"


async def test_past_githubs_250_commits_every_author_is_still_found(stage):
    await stage.set_up(RULES)
    number = await stage.open()
    await stage.say(stage.outsider, number, "/cla sign")
    author, fork, branch = stage._branches[number]
    stage.github.faults.fail("POST", "/graphql", times=None, body_contains="$c0")
    await author.push_many(fork, branch, [("Count", {"n": f"{index}\n"}) for index in range(255)])
    await stage.settle(failing=True)
    state, summary = await verdict(stage, number)
    assert state == "queued"
    assert "these 256 commits could not all be read" in summary
    stage.github.faults.clear()
    await stage.settle()
    assert (await verdict(stage, number))[0] == "success"

    trailer = f"Co-authored-by: Someone <{stage.triager.noreply}>"
    shared = await stage.push(number, {"a": "a"}, message=f"Share\n\n{trailer}")
    await stage.push(number, {"b": "b"}, message=f"Quote\n\n{trailer}\n\nThat was no trailer.")
    await stage.settle()
    assert f"| `@triager` | wrote `{shared[:7]}` |" in (await verdict(stage, number))[1]
    await stage.say(stage.triager, number, "/cla sign")
    assert (await verdict(stage, number))[0] == "success"


async def test_the_last_of_over_a_hundred_co_authors_must_sign_too(stage):
    tools = [f"tool{index}@example.com" for index in range(101)]
    await stage.set_up(f"cla: {{agreement: acme, exempt: {['outsider', *tools]}}}")
    trailers = "".join(f"Co-authored-by: A <{address}>\n" for address in [*tools, stage.triager.email])
    number = await stage.open(message=f"Change\n\n{trailers}")
    assert "Not signed by `@triager`." in (await verdict(stage, number))[1]


async def test_one_signature_serves_every_repository_and_an_event_still_costs_one_read(stage):
    await stage.set_up(RULES)
    other = await stage.github.add_repo("acme/other", {".github/pullwright.yaml": f"version: 1\n{RULES}"})
    fork = await stage.outsider.fork(other)
    head = await stage.outsider.push(fork, "fix", {"a": "a"})
    await stage.outsider.open_pull(other, fork, "fix", "Fix")
    number = await stage.open()
    assert (await stage.admin.checks(other, head))[CLA]["conclusion"] == "failure"
    await stage.say(stage.outsider, number, "/cla sign")
    assert (await stage.admin.checks(other, head))[CLA]["conclusion"] == "success"
    before = len(stage.github.calls)
    await stage.say(stage.outsider, number, "Thanks.")
    assert len(stage.calls(before)) == 1


async def test_rules_can_name_only_an_agreement_that_the_operator_allows_them(stage):
    await stage.set_up(
        RULES, server={"agreements": {"acme": {"version": "1", "text": "cla.md", "repos": ["other/*"]}}}
    )
    state, summary = await verdict(stage, await stage.open())
    assert state == "failure"
    assert "has not given this repository an agreement" in summary


@pytest.mark.parametrize("new_version", [False, True])
async def test_a_comment_signs_nothing_while_the_check_that_offers_the_text_is_unwritten(stage, new_version):
    await stage.set_up(RULES)
    number = await stage.open()
    stage.github.faults.fail(None, "/check-runs", times=None, body_contains=CLA)
    if new_version:
        stage.service.agreements["acme"] = replace(stage.service.agreements["acme"], version="next")
        await stage.outsider.comment(stage.repo, number, "/cla check")
    else:
        fork = await stage.colleague.fork(stage.repo)
        await stage.colleague.push(fork, "fix", {"a": "a"})
        number = await stage.colleague.open_pull(stage.repo, fork, "fix", "Fix")
    signer = stage.outsider if new_version else stage.colleague
    await stage.settle(failing=True)
    await signer.comment(stage.repo, number, "/cla sign")
    await stage.settle(failing=True)
    stage.github.faults.clear()
    await stage.settle()
    assert (await verdict(stage, number))[0] == "failure"
    await stage.say(signer, number, "/cla sign")
    assert (await verdict(stage, number))[0] == "success"


async def test_after_a_push_a_comment_signs_only_if_an_earlier_head_really_got_the_check(stage):
    await stage.set_up(RULES)
    offered = await stage.open(author=stage.colleague)
    stage.github.faults.fail(None, "/check-runs", times=None, body_contains=CLA)
    never_offered = await stage.open(settle=False)
    await stage.settle(failing=True)
    for number, signer in ((offered, stage.colleague), (never_offered, stage.outsider)):
        await stage.push(number, {"b.py": "b\n"})
        await stage.say(signer, number, "/cla sign", failing=True)
    stage.github.faults.clear()
    await stage.settle()
    assert [(await verdict(stage, one))[0] for one in (offered, never_offered)] == ["success", "failure"]
