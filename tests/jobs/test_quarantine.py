"""What a quarantine excuses, and what it never does, in real runs."""

import sys
from dataclasses import replace

import pytest

from bot.jobs.dispatch import Runners
from tests.jobs.project import Project, Running, junit, server

FLAKY = "<testcase classname='t' name='flaky'><failure message='unlucky'/></testcase>"
REPORTS = {
    "flaky": junit("<testcase name='sound'/>", FLAKY),
    "sound": junit("<testcase name='sound'/>"),
    "both": junit(FLAKY, "<testcase name='broken'><failure/></testcase>"),
    "crash": junit(FLAKY.replace("unlucky", "worker &apos;gw0&apos; crashed while running")),
    "short": f"<testsuite failures='1' errors='1'>{FLAKY}</testsuite>",
}
# It stands for a test runner: `suite REPORT STATUS`. A file's time has steps of a few milliseconds.
SUITE = """
echo 'sleep 0.02; cp $1.xml $1.sponge_log.xml; exit $2' > suite; echo 'suite $2 $3' > bazel
chmod +x suite bazel; PATH=$PWD:$PATH
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("quarantine") / "project")
    project.commit({f"{name}.xml": report for name, report in REPORTS.items()})
    return project


async def run(project, folder, script, **keys):
    work = replace(project.work({"setup": SUITE, "run": script, **keys}), quarantine=frozenset(["t.flaky"]))
    return await Running(Runners(server({"sandbox": False}), folder, None), work)


@pytest.mark.parametrize(
    ("script", "keys", "conclusion"),
    [
        ("suite sound 0\nsuite flaky \\\n  1 2>&1 | cat  # the tests\n", {}, "success"),
        ("set -x; trap 'echo bye' EXIT; mkdir a && cd $_ && cd .. && suite flaky 1", {}, "success"),
        ("suite flaky 1 || [ $? = 1 ]\necho more steps", {}, "success"),
        ("bazel test flaky 3", {}, "success"),
        ("suite flaky 1\nsuite sound 0", {}, "failure"),
        ("suite flaky 1 && echo lint", {}, "failure"),
        ("suite flaky 1 || true\nsuite sound 1", {}, "failure"),
        ("suite flaky 1 -x", {}, "failure"),
        ("suite flaky 3", {}, "failure"),
        ("suite flaky 139", {}, "failure"),
        ("suite crash 1", {}, "failure"),
        ("suite short 1", {}, "failure"),
        ("suite flaky 1", {"reports": "missing.xml"}, "failure"),
        ("suite flaky 1", {"artifacts": "*.whl"}, "failure"),
    ],
)
async def test_a_script_is_excused_only_if_quarantined_tests_explain_its_status(
    project, tmp_path, script, keys, conclusion
):
    result = await run(project, tmp_path, script, **keys)
    assert result.conclusion == conclusion, result.log_tail
    assert [test.name for test in result.quarantined] == ([] if "crash" in script else ["t.flaky"])
    assert "pullwright_note" not in result.log_tail


async def test_a_suite_that_pytests_own_settings_cut_short_is_not_excused(project, tmp_path):
    setup = (
        "printf 'def flaky(): assert 0\\ndef broken(): assert 0\\n' > t.py\n"
        "printf '[pytest]\\naddopts = -x\\npython_functions = flaky broken\\n' > pytest.ini\n"
        "export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"
    )
    script = f"{sys.executable} -m pytest t.py --junitxml=sponge_log.xml"
    result = await run(project, tmp_path, script, setup=setup)
    assert (result.conclusion, result.tests) == ("failure", 1) and "to their end" in result.reason


async def test_another_failure_still_counts_and_is_the_only_one_blamed(project, tmp_path):
    result = await run(project, tmp_path, "suite both 1")
    assert (result.conclusion, result.failures) == ("failure", 1)
    assert [test.name for test in result.failed_tests] == ["broken"]
