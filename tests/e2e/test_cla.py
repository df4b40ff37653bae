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


async def test_past_githubs_250_commits_the_check_does_not_pass(stage):
    await stage.set_up(RULES)
    number = await stage.open()
    await stage.say(stage.outsider, number, "/cla sign")
    author, fork, branch = stage._branches[number]
    await author.push_many(fork, branch, [("Count", {"n": f"{index}\n"}) for index in range(130)])
    await stage.settle()
    assert (await verdict(stage, number))[0] == "success"
    await author.push_many(fork, branch, [("Count on", {"n": f"{index}\n"}) for index in range(125)])
    await stage.settle()
    state, summary = await verdict(stage, number)
    assert state == "queued"
    assert "250 of these 256 commits" in summary


async def test_rules_can_name_only_an_agreement_that_the_operator_allows_them(stage):
    await stage.set_up(
        RULES, server={"agreements": {"acme": {"version": "1", "text": "cla.md", "repos": ["other/*"]}}}
    )
    state, summary = await verdict(stage, await stage.open())
    assert state == "failure"
    assert "has not given this repository an agreement" in summary
