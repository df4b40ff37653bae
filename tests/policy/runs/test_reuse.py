"""Which passes are reused, and what is said of flaky tests and of a failing base."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from bot.config.rules.jobs import JobRule
from bot.config.server.schema import ServerConfig
from bot.jobs.artifacts.folders import JobFiles
from bot.jobs.artifacts.store import ArtifactStore
from bot.jobs.dispatch import Runners
from bot.jobs.inputs.fingerprint import fingerprint_of
from bot.jobs.inputs.placement import assign
from bot.model.runs import FailedTest, Rehearsal, Run, RunRequest, RunResult
from bot.model.scheduling import RunFingerprint
from bot.policy.runs.reuse import pass_to_reuse, reused, with_history
from tests.jobs.project import Project, server

NOW, DAY = datetime(2026, 1, 7, tzinfo=UTC), timedelta(days=1)
TRIAL = RunFingerprint("tree", "setting", "key")
PASS = RunResult("success", ran_on="tpu", tests=3)
PINNED = "ci@sha256:" + "a" * 64


def failing(*names, **more):
    tests = tuple(FailedTest(name, "") for name in names)
    return replace(PASS, conclusion="failure", failures=len(names), failed_tests=tests, **more)


def run(id="new", result=None, hours_ago=1, pull=7, repo=1, **request):
    asked = RunRequest(id, "test", "v6e-8", f"commit-{id}", "main", "tip", "{}", True, reusable=True)
    ended_at = result and NOW - timedelta(hours=hours_ago)
    return Run(replace(asked, **request), repo, pull, "done", NOW, result=result, ended_at=ended_at)


@pytest.mark.parametrize(
    ("new", "earlier", "expected"),
    [
        (run(), [run("old", PASS)], True),
        (run(pull=None, trigger="landed"), [run("old", PASS)], True),
        (run(pull=None, trigger="schedule"), [run("old", PASS)], False),
        (run(reusable=False), [run("old", PASS)], False),
        (run(), [run("old", PASS, repo=2)], False),
        (run(), [run("old", PASS, trusted=False)], False),
        (run(trusted=False), [run("old", PASS, pull=8)], True),
        (run(trusted=False), [run("old", PASS, trusted=False)], True),
        (run(trusted=False), [run("old", PASS, trusted=False, pull=8)], False),
        (run(), [run("old", PASS, 24)], False),
        (run(), [run("old", PASS, 25), run("copy", reused(run("old", PASS, 25)))], False),
        (run(), [run("old", failing("a"))], False),
        (run(), [run("old", PASS, 2), run("since", failing("a"))], False),
        (run(), [run("asked-first", failing("a")), run("old", PASS, 2)], False),
        (run(), [run("before", failing("a"), 2), run("old", PASS)], True),
        (run(), [run("old", PASS, 2), run("broken", failing(infrastructure=True))], True),
    ],
)
def test_which_pass_is_reused(new, earlier, expected):
    source = pass_to_reuse(new, TRIAL, [(TRIAL, one) for one in earlier], DAY, NOW)
    assert (source and source.request.id) == ("old" if expected else None)


def test_trials_without_a_key_or_with_another_never_match():
    unpinned, old = replace(TRIAL, reuse_key=None), run("old", PASS)
    assert not pass_to_reuse(run(), unpinned, [(unpinned, old)], DAY, NOW)
    assert not pass_to_reuse(run(), TRIAL, [(replace(TRIAL, reuse_key="other"), old)], DAY, NOW)


def key(image=PINNED, tree="tree", inputs=(), trusted=True, base="tip", trigger="pull_request", **keys):
    pool = {"runner": "kubernetes", "accelerators": ["v6e"], "repos": "*", "image": image}
    provided = {"secrets": {"hub": {"from_env": "HUB", "repos": "*"}}, "networks": {"web": {"repos": "*"}}}
    config = ServerConfig.model_validate({"version": 1, "pools": {"tpu": pool}} | provided)
    rule = JobRule.model_validate({"run": "true", "accelerator": "v6e-8"} | keys)
    request = run(definition=rule.model_dump_json(exclude_defaults=True), base_commit=base).request
    request = replace(request, trigger=trigger)
    return fingerprint_of(request, assign(config, "acme/a", rule, trusted), tree, inputs).reuse_key


def test_all_that_a_result_depends_on_is_in_the_key():
    timed = {"benchmarks": {"functions": ["a.py:f"]}}
    keys = [
        *(key(), key(tree="other"), key(run="false"), key(image=PINNED[:-1] + "b"), key(inputs=["wheel"])),
        *(key(secrets="hub", reuse=True), key(secrets="hub", reuse=True, trusted=False)),
        *(key(**timed), key(**timed, base="moved")),
        *(key(run="test.sh $PULLWRIGHT_TRIGGER", trigger=trigger) for trigger in ("pull_request", "landed")),
    ]
    assert len(set(filter(None, keys))) == len(keys)
    assert key() == key(base="reworded") == key(trigger="landed")


@pytest.mark.parametrize(
    ("files", "is_shared"),
    [
        ({"ci/test": "pytest", ".github/pullwright.yaml": "# $PULLWRIGHT_TAG"}, True),
        ({"ci/test": '[ "$PULLWRIGHT_TRIGGER" = pull_request ] || pytest slow'}, False),
        ({"ci/test": "pytest", "conftest.py": 'SLOW = "CONTINUOUS" in os.environ["KOKORO_JOB_TYPE"]'}, False),
    ],
)
async def test_a_pass_counts_after_landing_only_if_no_file_asks_why_it_runs(tmp_path, files, is_shared):
    project = Project(tmp_path / "project")
    project.commit(files)
    config = server({"runner": "kubernetes", "image": PINNED})
    runners, keys = Runners(config, tmp_path / "data", "http://127.0.0.1"), []
    for trigger, pull in (("pull_request", 7), ("queue", None), ("landed", None)):
        work = project.work("ci/test", pull, trigger=trigger, base_commit=project.head)
        keys.append((await runners.fingerprint(work)).reuse_key)
    await runners.close()
    assert keys[0] and keys[0] == keys[1]
    assert (keys[0] == keys[2]) == is_shared


@pytest.mark.parametrize(
    "how",
    [{"image": "ci:1"}, {"image": "ci:1", "reuse": True}, {"reuse": False}, {"network": "web"},
     {"secrets": "hub"}, {"inputs": None}],
)  # fmt: skip
def test_a_job_whose_result_may_vary_has_no_key(how):
    assert key(**how) is None


async def test_inputs_are_compared_by_content_and_a_reused_run_passes_them_on(tmp_path):
    files = JobFiles(tmp_path)
    for id, content in {"one": "wheel", "two": "wheel", "three": "other"}.items():
        (files.run(id).artifacts / "dist").mkdir(parents=True)
        (files.run(id).artifacts / "dist/a.whl").write_text(content)
    assert await ArtifactStore(files).inherit("one", "heir", "Reused.")
    assert not await ArtifactStore(files).inherit("pruned", "orphan", "Reused.")
    one, two, heir, three, orphan = [
        await ArtifactStore(files).input_digests(run(needs=(("build", id),)).request)
        for id in ("one", "two", "heir", "three", "orphan")
    ]
    assert one == two == heir != three
    assert orphan is None


@pytest.mark.parametrize(
    ("result", "other", "expected"),
    [
        (PASS, run("old", failing("a")), ("a",)),
        (failing("a"), run("old", PASS), ("a",)),
        (failing("a", "b"), run("old", failing("b", "c")), ("a", "c")),
        (failing("a"), run("old", failing("a")), None),
        (failing("a"), run("old", failing("b", tests=1)), None),
        (failing("a"), run("old", replace(PASS, tests=1)), ()),
        (PASS, run("old", failing("a", log_is_private=True)), ()),
        (PASS, run("old", failing("a", infrastructure=True)), None),
        (PASS, run("old", failing("a", rehearsal=Rehearsal(False))), None),
        (PASS, run("old", failing("a"), trusted=False), None),
    ],
)
def test_what_counts_as_flaky(result, other, expected):
    judged = with_history(run(), TRIAL, result, [(TRIAL, other)], [])
    assert (judged.flaky and judged.flaky.tests) == expected
    assert replace(judged, flaky=None) == result
    assert not with_history(run(), TRIAL, result, [(replace(TRIAL, setting="other"), other)], []).flaky


@pytest.mark.parametrize(
    ("on_branch", "expected"),
    [
        ([run("old", failing("b", "c"))], ("b",)),
        ([run("old", failing("c"))], None),
        ([run("old", failing("b")), run("mended", PASS)], None),
        ([run("old", failing("b"), commit="tip"), run("later", PASS)], ("b",)),
        ([run("old", failing("b"), base="release")], None),
        ([run("old", failing("b", log_is_private=True))], ()),
    ],
)
def test_what_counts_as_failing_on_the_base(on_branch, expected):
    judged = with_history(run(), TRIAL, failing("a", "b"), [], on_branch)
    assert (judged.fails_on_base and judged.fails_on_base.tests) == expected
    assert judged.conclusion == "failure"
