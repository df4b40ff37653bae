"""What a job is given: its checkout, variables, secrets, caches and other jobs' artifacts."""

import os
import time
from dataclasses import replace

import pytest

from bot.git import Remote
from tests.jobs.project import Running, junit

SECRET = "hunter2-correct-horse"


def variables(log):
    return dict(line.split("=", 1) for line in log.splitlines() if "=" in line)


async def test_the_granted_commit_is_tested_merged_into_its_base(launch, project):
    root = project.base
    project.base = project.commit({"from-base": "1"})
    granted = project.commit({"from-pull": "1", ".gitattributes": "from-pull export-ignore"}, onto=root)
    later = project.commit({"pushed-later": "1"})
    script = (
        f"ls; git log -1 --format=%P; git rev-parse origin/main; git status -s; ! git cat-file -e {later}"
    )
    await launch("true")
    result = await launch(script, commit=granted)
    assert result.conclusion == "success"
    assert result.log_tail.split() == [
        "README",
        "from-base",
        "from-pull",
        project.base,
        granted,
        project.base,
    ]


async def test_a_conflict_is_reported_as_one(launch, project):
    root = project.base
    project.base = project.commit({"README": "theirs"})
    project.commit({"README": "ours"}, onto=root)
    running = launch("true")
    result = await running
    assert (result.conclusion, result.infrastructure, running.starts) == ("failure", False, 0)
    assert result.reason.startswith("Merge conflict with main in README.")


async def test_a_failed_fetch_names_no_address(launch, project, tmp_path):
    first = launch("true")
    await first
    work = replace(project.work("true", commit="1" * 40), remote=Remote(str(tmp_path / "internal-host")))
    result = await Running(first.runners, work)
    assert (result.reason, result.infrastructure) == ("The commit could not be fetched.", True)


async def test_kokoro_scripts_find_their_variables_and_folders(launch, project):
    running = launch('test "$PWD" = "$KOKORO_ARTIFACTS_DIR/github/widgets"; test -d "$KOKORO_GFILE_DIR"; env')
    assert (await running).conclusion == "success"
    assert variables(running.log).items() >= {
        "KOKORO_JOB_TYPE": "PRESUBMIT_GITHUB",
        "KOKORO_JOB_NAME": "acme/widgets/tests",
        "KOKORO_BUILD_NUMBER": "1",
        "KOKORO_GIT_COMMIT": project.head,
        "KOKORO_GITHUB_PULL_REQUEST_NUMBER": "7",
        "KOKORO_GITHUB_PULL_REQUEST_URL": "https://github.invalid/acme/widgets/pull/7",
        "KOKORO_GITHUB_PULL_REQUEST_TARGET_BRANCH": "main",
    }.items()  # fmt: skip

    nightly = launch("env", pull=None, trigger="schedule", base_commit="")
    await nightly
    env = variables(nightly.log)
    assert (env["KOKORO_JOB_TYPE"], env["KOKORO_BUILD_NUMBER"]) == ("CONTINUOUS_INTEGRATION", "2")
    assert "KOKORO_GITHUB_PULL_REQUEST_NUMBER" not in env


async def test_setup_shares_its_shell_with_the_script(launch):
    result = await launch({"env": {"A": "a b"}, "setup": "export B=$A!; cd /", "run": 'echo "$B"; ls'})
    assert result.log_tail == "a b!\nREADME\n"


@pytest.mark.parametrize("status", [0, 3])
async def test_a_setup_that_exits_is_never_a_pass(launch, status):
    result = await launch({"setup": f"exit {status}", "run": "true"})
    assert (result.conclusion, result.reason) == (
        "failure",
        f"The setup script stopped with status {status}.",
    )


@pytest.mark.parametrize("script", ["false\ntrue", "false | cat"])
async def test_the_first_failing_command_fails_the_job(launch, script):
    assert (await launch(script)).reason == "The script exited with status 1."


@pytest.fixture
def token(tmp_path):
    (tmp_path / "token").write_text(SECRET + "\n")
    return {"file": tmp_path / "token", "env": "TOKEN"}


async def test_a_secret_arrives_and_is_masked_even_when_printed_in_pieces(launch, token, tmp_path):
    report = junit("<testcase name='t'><failure message='got $TOKEN'/></testcase>")
    script = f"""
        cat "$KOKORO_KEYSTORE_DIR/hub"; echo
        printf %s "${{TOKEN:0:9}}"; sleep 0.2; echo "${{TOKEN:9}}"
        echo "{report}" > sponge_log.xml
    """
    result = await launch({"run": script, "secrets": ["hub"]}, provisions={"secrets": {"hub": token}})
    assert (result.log_tail, result.failed_tests[0].message) == ("***\n***\n", "got ***")
    kept = [path for path in (tmp_path / "data").rglob("*") if path.is_file()]
    assert kept and not any(SECRET.encode() in path.read_bytes() for path in kept)


@pytest.mark.parametrize(("shared", "printed", "withheld"), [(False, "0", ("hub",)), (True, "21", ())])
async def test_an_untrusted_author_gets_a_secret_only_if_the_operator_says_so(
    launch, token, shared, printed, withheld
):
    rule = {"run": 'ls "$KOKORO_KEYSTORE_DIR"; echo ${#TOKEN}', "secrets": ["hub"]}
    result = await launch(rule, provisions={"secrets": {"hub": token | {"untrusted": shared}}}, trusted=False)
    assert (result.log_tail.split()[-1], result.withheld) == (printed, withheld)
    assert result.log_tail.count("hub") == 1


async def test_a_secret_that_cannot_be_read_fails_without_naming_its_file(launch, tmp_path):
    result = await launch(
        {"run": "true", "secrets": "hub"}, provisions={"secrets": {"hub": {"file": tmp_path / "no"}}}
    )
    assert (result.reason, result.infrastructure) == ("The secret hub could not be read.", True)


async def test_a_cache_written_by_a_pull_request_reaches_only_that_pull_request(launch):
    async def visit(name, then="true", size="1Mi", **request):
        rule = {"run": f'cd "$PIP"; echo $(ls); touch {name}; {then}', "caches": ["pip"]}
        result = await launch(
            rule, provisions={"caches": {"pip": {"env": "PIP", "max_size": size}}}, **request
        )
        return result.log_tail.splitlines()[0].split()

    landed = {"trigger": "landed", "pull": 7}
    assert await visit("main", **landed) == []
    assert await visit("outsider", trusted=False) == ["main"]
    assert await visit("failed", "false", trusted=False) == ["main", "outsider"]
    assert await visit("huge", size="1Ki", trusted=False) == ["main", "outsider"]
    assert await visit("again", trusted=False) == ["main", "outsider"]
    assert await visit("maintainer") == ["main"]
    assert await visit("other", pull=8, trusted=False) == ["main"]
    assert await visit("next", **landed) == ["main"]


async def test_needs_passes_artifacts_on(launch):
    script = "mkdir dist; echo 'echo built' > dist/tool; chmod +x dist/tool; touch dist/junk"
    build = launch({"run": script, "artifacts": ["./dist/*", "!junk"]}, job="build (3.12)")
    await build
    assert list(await build.artifacts()) == ["dist/tool"]
    result = await launch(
        '"$KOKORO_GFILE_DIR/build (3.12)/dist/tool"', needs=(("build (3.12)", build.work.request.id),)
    )
    assert (result.conclusion, result.log_tail) == ("success", "built\n")


async def test_old_runs_are_removed_and_a_job_that_needs_one_says_so(launch):
    old, live, recent = (launch("echo kept") for _ in range(3))
    for running in (old, live, recent):
        await running
    for running in (old, live):
        os.utime(running.folder.path, (time.time() - 31 * 86400,) * 2)
    await old.runners.reap([live.work.request.id])
    assert (old.log, live.log, recent.log) == ("", "kept\n", "kept\n")
    result = await launch("true", needs=(("build", old.work.request.id),))
    assert "artifacts of build are no longer kept" in result.reason
