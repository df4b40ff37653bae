"""What a job leaves: reports and artifacts, good and bad."""

import json
from dataclasses import replace

import pytest

from bot.config.rules.jobs import JobRule
from bot.jobs.artifacts.folders import JobFiles
from bot.jobs.inputs.job import Job
from bot.jobs.inputs.placement import assign
from bot.jobs.results import outputs
from tests.jobs.project import junit, server

PASSING = junit("<testcase name='fine'/>")
FAILING = junit("<testcase name='bad'><failure message='private detail'/></testcase>")


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"run": "true", "reports": "out/*.xml"}, "wrote no file that matches `reports`"),
        ({"run": "echo '<testsuite>' > sponge_log.xml"}, "not valid JUnit XML"),
        ({"run": "truncate -s 65M sponge_log.xml"}, "reports are over 64Mi"),
        ({"run": f'echo "{FAILING}" > a_sponge_log.xml'}, "status 0, but its report has failed tests"),
        ({"run": "exit 4", "reports": "out/*.xml", "artifacts": "*.whl"}, "exited with status 4"),
        ({"run": "true", "artifacts": "*.whl"}, "no file that matches `artifacts`"),
        ({"run": "mkfifo a.whl", "artifacts": "*.whl"}, "no file that matches `artifacts`"),
        ({"run": 'ln -s "$HOME" a.whl', "artifacts": "*.whl"}, "outside the workspace"),
        ({"run": 'ln -s "$KOKORO_KEYSTORE_DIR/x" sponge_log.xml'}, "outside the workspace"),
        ({"run": "touch $'a\\xff\\n.whl'", "artifacts": "a*"}, "name cannot be stored"),
        ({"run": "truncate -s 2M a.whl", "artifacts": "*.whl"}, "artifacts are over 1Mi"),
    ],
)
async def test_bad_output_fails_with_its_cause(launch, rule, reason):
    running = launch(rule, {"max_artifacts": "1Mi"})
    result = await running
    assert result.conclusion == "failure" and reason in result.reason
    assert not await running.artifacts()


async def test_reports_are_found_by_name_and_by_glob_but_committed_ones_are_not_read(launch, project):
    project.commit({"testdata/sponge_log.xml": FAILING, "out/rewritten.xml": FAILING})
    script = f'echo "{PASSING}" | tee out/rewritten.xml "$KOKORO_ARTIFACTS_DIR/unit_sponge_log.xml"'
    result = await launch({"run": script, "reports": ["out/*.xml"]})
    assert (result.conclusion, result.tests) == ("success", 2)


async def test_a_failed_job_keeps_its_artifacts_and_an_inner_link_is_followed(launch):
    script = 'echo trace > real; ln -s real a.txt; echo more > "$KOKORO_ARTIFACTS_DIR/b.txt"; false'
    running = launch({"run": script, "artifacts": "*.txt"})
    await running
    kept = await running.artifacts()
    assert kept == {"a.txt": "trace\n", "b.txt": "more\n"}


async def test_a_members_only_log_is_kept_but_never_quoted(launch):
    running = launch(
        {"run": f'echo private detail; echo "{FAILING}" > sponge_log.xml; false', "logs": "members"}
    )
    result = await running
    assert (result.failures, result.log_is_private) == (1, True)
    assert "private detail" in running.log and "private detail" not in repr(
        replace(result, members_failed_tests=())
    )
    assert [test.message for test in result.members_failed_tests] == ["private detail"]


def frame(body=b"", **header):
    return json.dumps({"size": len(body), **header}).encode() + b"\n" + body


@pytest.mark.parametrize(
    ("stream", "problem"),
    [
        (frame(b"x", kind="artifact", name="../../stray"), "escape"),
        (frame(b"x", kind="artifact", name="/stray"), "escape"),
        (frame(b"x", kind="artifact", name="a") + frame(b"x", kind="artifact", name="a/b"), "artifact-name"),
        (frame(b"x", kind="cache", name="../stray"), "lost"),
        (frame(kind="artifact", name="a", size=1 << 60), "large-artifact"),
        (frame(kind="artifact", name="a", size=-1), "lost"),
        (frame(kind="report", name="a", size=5000), "lost"),
        (b"[" * 100_000, "lost"),
        (b"\xff\n", "lost"),
    ],
    ids=range(9),
)
def test_a_forged_stream_writes_nothing_outside_its_folder(project, tmp_path, stream, problem):
    job = Job(
        project.work("true"),
        assign(server(), "acme/widgets", JobRule(run="true"), True),
        JobFiles(tmp_path),
        {},
    )
    job.folder.create(afresh=True)
    (tmp_path / "stream").write_bytes(stream + frame(kind="end"))
    assert outputs.unpack(job, 0, tmp_path / "stream").problem == problem
    assert not list(tmp_path.rglob("stray"))
