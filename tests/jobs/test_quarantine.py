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
# It stands for a test runner: `pytest REPORT STATUS`. A file's time has steps of a few milliseconds.
RUNNERS = """
echo 'sleep 0.02; cp $1.xml $1.sponge_log.xml; exit $2' > pytest; echo 'pytest $2 $3' > bazel
echo 'set -e; pytest flaky 1; echo lint' > run_pytest.sh; chmod +x pytest bazel run_pytest.sh; PATH=$PWD:$PATH
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("quarantine") / "project")
    project.commit({f"{name}.xml": report for name, report in REPORTS.items()})
    return project


async def run(project, folder, script, **keys):
    work = replace(project.work({"setup": RUNNERS, "run": script, **keys}), quarantine=frozenset(["t.flaky"]))
    return await Running(Runners(server({"sandbox": False}), folder, None), work)


@pytest.mark.parametrize(
    ("script", "keys", "conclusion"),
    [
        ("pytest sound 0\npytest flaky \\\n  1 2>&1 | cat  # the tests\n", {}, "success"),
        ("set -x; trap 'echo bye' EXIT; mkdir a && cd $_ && cd .. && pytest flaky 1", {}, "success"),
        ("pytest flaky 1 || [ $? = 1 ]\necho more steps", {}, "success"),
        ("bazel test flaky 3", {}, "success"),
        ("pytest flaky 1\npytest sound 0", {}, "failure"),
        ("pytest flaky 1 && echo lint", {}, "failure"),
        ("pytest flaky 1 || true\npytest sound 1", {}, "failure"),
        ("./run_pytest.sh", {}, "failure"),
        ("pytest flaky 1 -x", {}, "failure"),
        ("pytest flaky 3", {}, "failure"),
        ("pytest flaky 139", {}, "failure"),
        ("pytest crash 1", {}, "failure"),
        ("pytest short 1", {}, "failure"),
        ("pytest flaky 1", {"reports": "missing.xml"}, "failure"),
        ("pytest flaky 1", {"artifacts": "*.whl"}, "failure"),
    ],
)
async def test_a_script_is_excused_only_if_quarantined_tests_explain_its_status(
    project, tmp_path, script, keys, conclusion
):
    result = await run(project, tmp_path, script, **keys)
    assert result.conclusion == conclusion, result.log_tail
    assert [test.name for test in result.quarantined] == ([] if "crash" in script else ["t.flaky"])
    assert result.failed_despite_quarantine == ("crash" in script)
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
    result = await run(project, tmp_path, "pytest both 1")
    assert (result.conclusion, result.failures) == ("failure", 1)
    assert [test.name for test in result.failed_tests] == ["broken"]
