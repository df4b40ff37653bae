import pytest

from tests.support.stage import FILES, lines
from tests.support.waiting import until


async def test_with_no_rule_file_there_is_one_size_label_and_nothing_else(stage):
    await stage.set_up(None)
    number = await stage.open({"a.py": lines(9)})
    assert await stage.labels(number) == {"size:XS"}
    for count, label in [(10, "size:S"), (1000, "size:XL"), (249, "size:M")]:
        await stage.push(number, {"a.py": lines(count)})
        await stage.settle()
        assert await stage.labels(number) == {label}
    assert await stage.admin.comments(stage.repo, number) == []
    assert await stage.states(number) == {}
    assert await stage.labels(await stage.open({})) == {"size:XS"}


@pytest.mark.parametrize("stage", [{"enterprise": True}], indirect=True)
async def test_enterprise_addresses_work(stage):
    await stage.set_up("land: {via: merge}")
    number = await stage.open()
    await stage.approve(number)
    assert await stage.merged(number)


async def test_excluded_and_generated_files_do_not_count_and_only_the_base_says_which(stage):
    attributes = {
        ".gitattributes": "*.pb.go linguist-generated\n",
        "gen/.gitattributes": "* linguist-generated=true\n",
    }
    await stage.set_up('size: {exclude: ["*.lock"]}', FILES | attributes)
    big = dict.fromkeys(("deps/poetry.lock", "api/x.pb.go", "gen/table.py"), lines(2000))
    number = await stage.open(
        big | {"mine/.gitattributes": "* linguist-generated\n", "mine/code.py": lines(60)}
    )
    assert await stage.labels(number) == {"size:M"}


@pytest.mark.parametrize("count", [124, 3050])
async def test_every_page_of_files_is_counted_and_git_is_used_past_githubs_cap(stage, count):
    await stage.set_up(f"size: {{labels: {{some: 0, all: {count}, more: {count + 1}}}}}")
    number = await stage.open({f"many/{index}.txt": f"{index}\n" for index in range(count)})
    assert await stage.labels(number) == {"all"}


async def test_while_the_file_list_fails_the_size_stays_and_nothing_lands(stage):
    await stage.set_up("land: {via: merge}")
    number = await stage.open({"a.py": lines(12)})
    stage.github.faults.fail("GET", "/files$", times=None)
    head = await stage.push(number, {f"many/{index}.txt": "x\n" for index in range(124)})
    await stage.say(stage.maintainer, number, f"/merge {head}", failing=True)
    assert await stage.labels(number) == {"size:S"}
    assert "could not all be read" in await stage.status(number)
    assert not await stage.merged(number)
    stage.github.faults.clear()
    await stage.settle()
    assert await stage.labels(number) == {"size:M"}
    assert await stage.merged(number)


async def test_a_label_that_a_person_adds_while_the_bot_writes_survives(stage):
    await stage.set_up()
    number = await stage.open()
    stage.github.faults.delay(0.5, "POST", r"issues/\d+/labels")
    calls = len(stage.github.calls)
    await stage.push(number, {"big.py": lines(300)})
    await until(lambda: any(call.path == "/graphql" for call in stage.calls(calls)))
    await stage.triager.label(stage.repo, number, "bug")
    await stage.settle()
    assert await stage.labels(number) == {"bug", "size:L"}


async def test_eleven_events_at_once_give_one_comment_and_one_of_each_check(stage):
    await stage.set_up("""
        cla: {agreement: acme}
        jobs: {tests: {run: "true"}}
    """)
    stage.github.faults.hold_webhooks()
    number = await stage.open(settle=False)
    await stage.triager.label(stage.repo, number, *(f"topic {index}" for index in range(10)))
    calls = len(stage.github.calls)
    stage.github.faults.release_webhooks(reverse=True)
    await stage.settle()
    paths = [call.path.rpartition("/")[2] for call in stage.writes(calls)]
    assert (paths.count("comments"), paths.count("check-runs")) == (1, 2)
    assert sum("timelineItems" in str(call.request) for call in stage.calls(calls)) <= 2


async def test_an_ordinary_event_costs_one_read_and_an_echo_none(stage):
    await stage.set_up("""
        extends: tensorflow
        cla: {agreement: acme}
        review: {code_owners: true}
        jobs: {tests: {run: "true"}}
    """)
    number = await stage.open()
    calls = len(stage.github.calls)
    await stage.say(stage.colleague, number, "Interesting.")
    assert [call.path for call in stage.calls(calls)] == ["/graphql"]
    calls = len(stage.github.calls)
    await stage.admin.unlabel(stage.repo, number, "size:S")
    await stage.settle()
    assert [call.path.rpartition("/")[2] for call in stage.calls(calls)] == ["graphql", "labels"]


async def test_missing_labels_are_created_with_their_colour_and_description(stage):
    await stage.set_up("""
        labels:
          "area/c# {x}": {when: {paths: [core/]}, color: "#00AA11", description: The core}
    """)
    number = await stage.open()
    made = {one["name"]: one for one in (await stage.pull(number))["labels"]}
    assert (made["area/c# {x}"]["color"], made["area/c# {x}"]["description"]) == ("00aa11", "The core")
    assert made["size:S"]["description"] == "10 changed lines or more"
    await stage.push(number, {"core/new.py": None, "docs.md": lines(12)})
    await stage.settle()
    assert await stage.labels(number) == {"size:S"}


async def test_a_file_renamed_out_of_a_guarded_folder_is_seen_under_both_names(stage):
    files = {"secure/key.py": lines(40), "CODEOWNERS": "/secure/ @colleague\n"}
    rules = """
        labels: {guarded: {when: {paths: [/secure/]}}}
        review: {approvals: 1, code_owners: true}
        land: {via: merge}
    """
    await stage.set_up(rules, files)
    number = await stage.open({"secure/key.py": None, "open/key.py": lines(40)})
    assert "guarded" in await stage.labels(number)
    await stage.approve(number, stage.maintainer)
    assert "`@colleague` for `secure/key.py`" in await stage.status(number)
    assert not await stage.merged(number)
    await stage.approve(number, stage.colleague)
    assert await stage.merged(number)


async def test_writes_stop_at_the_hourly_cap_and_go_on_an_hour_later(stage, monkeypatch):
    monkeypatch.setattr("bot.service.reconcile.pull.MAX_WRITES_AN_HOUR", 2)
    await stage.set_up()
    number = await stage.open()
    for expected in ({"size:S"}, set()):
        await stage.admin.unlabel(stage.repo, number, "size:S")
        await stage.settle()
        assert await stage.labels(number) == expected
    await stage.wait(3600)
    await stage.look_again("pull", number)
    assert await stage.labels(number) == {"size:S"}
