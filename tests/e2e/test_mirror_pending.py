"""Pending internal changes, as the public sees them: pull requests on `test_NUMBER`."""

from tests.support.mirror_scene import SECRET, branches, drop_ref, export, internal, own_pulls, scene
from tests.support.stage import BOT, FOLDER, lines

__all__ = ["scene"]

RULES = """
    extends: tensorflow
    cla: {agreement: acme}
    reviewers: {everything: {users: [colleague]}}
    trust: {needs_grant_label: needs-ok-to-test}
    jobs:
      tpu-tests: {accelerator: v6e-8, probe: false, run: test -f core/matmul.py}
    land: {via: mirror, check: all-gates}
"""
PENDING = {"export_pending": "refs/heads/public/*"}
PASSED = {"cla/pullwright": "success", "tpu-tests": "success", "all-gates": "success"}


def revise(stage, size, message="Support BF16 matmul", number=7):
    text = f"{message}\n\nBEGIN-INTERNAL\nFor {SECRET}.\nEND-INTERNAL\n7943 us became 7643 us."
    text = f"Take notes on {SECRET}\n\nBEGIN_PUBLIC\n{text}\nEND_PUBLIC"
    files = {f"{FOLDER}/core/matmul.py": lines(size), f"{SECRET}/notes": lines(size)}
    return stage.commit_internally(files, text, f"public/{number}", start="refs/heads/main")


async def test_an_internal_change_is_shown_revised_twice_and_merged(scene):
    stage = await scene(RULES, PENDING | {"trailer": "PiperOrigin-RevId"})
    heads = []
    for size, title in ((12, "Support BF16"), (14, "Support BF16 matmul"), (60, "Current TPU supports BF16")):
        revision = revise(stage, size, title, 704525661)
        await export(stage)
        [pull] = await own_pulls(stage)
        number = pull["number"]
        assert (pull["title"], pull["head"]["ref"], pull["state"]) == (title, "test_704525661", "open")
        assert pull["body"].startswith("7943 us became 7643 us.")
        assert await stage.states(number) == PASSED
        heads.append(pull["head"]["sha"])
    assert [(run.request.commit, run.request.trusted) for run in await stage.runs(number)] == [
        (head, True) for head in heads
    ]
    assert await stage.labels(number) == {"size:M", "comp:core"}
    assert pull["requested_reviewers"] == []
    assert "needs no agreement and no approval" in await stage.status(number)

    await stage.wait()
    before = internal(stage, "rev-parse", "main")
    await stage.approve(number)
    assert "do not land" in await stage.say(stage.maintainer, number, f"/merge {heads[-1]}")
    assert internal(stage, "rev-parse", "main") == before

    internal(stage, "update-ref", "refs/heads/main", revision)
    await export(stage)
    assert await stage.merged(number)
    assert f"PiperOrigin-RevId: {revision}" in stage.git(stage.repo.path, "log", "-1", "main")
    assert branches(stage) == ["main"]
    assert await stage.labels(number) == {"size:M", "comp:core"}
    assert "### Merged" in await stage.status(number)
    assert set((await stage.states(number)).values()) <= {"success"}
    for head in heads:
        assert await stage.states(number, head) == PASSED
    assert not [call for call in stage.writes() if "needs-ok-to-test" in str(call.request)]
    await export(stage)
    assert len(await own_pulls(stage)) == 1


async def test_an_abandoned_change_is_closed_and_can_come_back(scene):
    stage = await scene(RULES.replace("test -f core/matmul.py", "sleep 60"), PENDING)
    revise(stage, 12)
    await export(stage, runs=False)
    first = await stage.head(1)
    revise(stage, 14)
    await export(stage, runs=False)

    drop_ref(stage, "public/7")
    await export(stage)
    [pull] = await own_pulls(stage)
    assert (pull["state"], pull["merged_at"], branches(stage)) == ("closed", None, ["main"])
    assert "no longer pending" in await stage.status(pull["number"])
    for commit in (first, pull["head"]["sha"]):
        assert set((await stage.states(1, commit)).values()) == {"success", "cancelled"}

    revise(stage, 13)
    await export(stage, runs=False)
    assert [one["state"] for one in await own_pulls(stage)] == ["closed", "open"]


async def test_an_error_while_opening_leaves_one_pull_request(scene):
    stage = await scene(RULES, PENDING)
    for number, after_effect in enumerate((True, False), 1):
        fault = stage.github.faults.fail("POST", "/pulls$", after_effect=after_effect)
        revise(stage, 12, number=number)
        await export(stage)
        assert (len(await own_pulls(stage)), fault.hits) == (number, 1)
        assert await stage.states(number) == PASSED


async def test_a_name_earns_nothing_and_deleting_a_spoilt_branch_brings_the_change_back(scene):
    stage = await scene(RULES, PENDING)
    revise(stage, 12, number=1)
    await export(stage)
    [ours] = await own_pulls(stage)
    fork = await stage.outsider.fork(stage.repo)
    assert stage.git(fork.path, "rev-parse", "test_1").strip() == ours["head"]["sha"]
    number = await stage.outsider.open_pull(stage.repo, fork, "test_1", ours["title"], ours["body"])
    await stage.settle()
    assert await stage.runs(number) == ()
    assert "needs-ok-to-test" in await stage.labels(number)
    assert "0 of 1 approvals" in await stage.status(number)
    assert "❌ | `cla/pullwright`" in await stage.status(number)

    await stage.colleague.push(stage.repo, "test_1", {"core/extra.py": lines(3)})
    await stage.settle()
    await stage.colleague.delete_branch(stage.repo, "test_1")
    await export(stage)
    old, new = await own_pulls(stage)
    assert (old["state"], new["state"]) == ("closed", "open")
    # The outsider's pull request is on the same commit, and would show the same checks.
    assert "success" not in (await stage.states(new["number"])).values()
    await stage.maintainer.edit_pull(stage.repo, number, state="closed")
    await stage.settle()
    assert await stage.states(new["number"]) == PASSED


async def test_a_commit_pushed_onto_our_branch_is_not_trusted_imported_or_deleted(scene):
    stage = await scene(RULES.replace("trust: {", f'trust: {{apps: {{"{BOT}": [test]}}, '), PENDING)
    revise(stage, 12)
    await export(stage)
    [pull] = await own_pulls(stage)
    number, before = pull["number"], internal(stage, "rev-parse", "main")

    theirs = await stage.colleague.push(stage.repo, "test_7", {"core/extra.py": lines(3)})
    await stage.wait()
    assert await stage.states(number) == {
        "cla/pullwright": "failure",
        "tpu-tests": "queued",
        "all-gates": "queued",
    }
    assert "not a commit of the mirror's making" in await stage.status(number)
    await stage.approve(number)
    assert internal(stage, "rev-parse", "main") == before
    assert not any(run.request.trusted for run in await stage.runs(number) if run.request.commit == theirs)

    drop_ref(stage, "public/7")
    await export(stage)
    assert (await stage.pull(number))["state"] == "closed"
    assert "needs-ok-to-test" not in await stage.labels(number)
    assert stage.git(stage.repo.path, "rev-parse", "test_7").strip() == theirs


async def test_one_that_a_maintainer_closes_stays_closed_until_the_next_revision(scene):
    stage = await scene("land: {via: mirror}", PENDING)
    revise(stage, 12)
    await export(stage)
    await stage.maintainer.edit_pull(stage.repo, 1, state="closed")
    await export(stage)
    assert [pull["state"] for pull in await own_pulls(stage)] == ["closed"]
    revise(stage, 13)
    await export(stage)
    assert [pull["state"] for pull in await own_pulls(stage)] == ["closed", "open"]


async def test_a_revision_that_leaks_is_held_back_and_stops_no_other(scene):
    stage = await scene("land: {via: mirror}", PENDING)
    revise(stage, 12)
    await export(stage)
    head = await stage.head(1)
    stage.commit_internally({f"{FOLDER}/core/matmul.py": SECRET}, "Tune it", "public/7")
    stage.commit_internally({f"{FOLDER}/core/leak.py": SECRET}, "Leak at once", "public/8")
    stage.commit_internally({f"{FOLDER}/core/fine.py": "fine\n"}, "Fine", f"public/{SECRET}")
    await export(stage)
    assert [pull["title"] for pull in await own_pulls(stage)] == ["Support BF16 matmul", "Fine"]
    assert await stage.head(1) == head
    assert "could not be published" in await stage.status(1)


async def test_a_landed_change_that_github_never_shows_as_merged_is_closed_in_the_end(scene):
    stage = await scene("land: {via: mirror}", PENDING)
    await stage.admin.push(stage.repo, "elsewhere", {".github/note": "x\n"})
    revision = revise(stage, 12)
    await export(stage)
    await stage.maintainer.edit_pull(stage.repo, 1, base="elsewhere")
    internal(stage, "update-ref", "refs/heads/main", revision)
    await export(stage)
    assert (await stage.pull(1))["state"] == "open"
    assert "test_7" in branches(stage)

    await stage.wait(301)
    await export(stage)
    assert (await stage.pull(1))["state"] == "closed"
    assert "test_7" not in branches(stage)
    assert "The internal change landed as" in await stage.status(1)
