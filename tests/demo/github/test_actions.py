import pytest

from bot.demo.github import Refusal

WORKFLOWS = {
    ".github/workflows/test.yml": """
run-name: Test ${{ inputs.commit }} on ${{ inputs.chip }}
on:
  workflow_dispatch:
    inputs: {commit: {required: true}, chip: {default: v6e}}
""",
    ".github/workflows/push.yml": "on: [push]\n",
}


async def dispatch(scene, workflow="test.yml", person=None, **body):
    path = f"{scene.API}/actions/workflows/{workflow}/dispatches"
    return await (person or scene.robot).request("POST", path, {"ref": "main", **body})


async def test_a_dispatched_run_is_listed_read_and_cancelled_once(scene):
    await scene.maintainer.push(scene.repo, "main", WORKFLOWS)
    assert await dispatch(scene, person=scene.maintainer, inputs={"commit": "a"}) is None
    answer = await dispatch(scene, inputs={"commit": "b"}, return_run_details=True)
    runs = f"{scene.API}/actions/workflows/test.yml/runs"
    listed = await scene.robot.pages(runs, "workflow_runs")
    assert [run["display_title"] for run in listed] == ["Test b on v6e", "Test a on v6e"]
    assert await scene.robot.pages(f"{runs}?actor=maintainer", "workflow_runs") == listed[1:]

    run = f"{scene.API}/actions/runs/{answer['workflow_run_id']}"
    await scene.robot.request("POST", f"{run}/cancel")
    assert (await scene.robot.request("GET", run))["conclusion"] == "cancelled"
    with pytest.raises(Refusal, match="409"):
        await scene.robot.request("POST", f"{run}/cancel")


async def test_a_dispatch_is_refused_as_github_would(scene):
    await scene.maintainer.push(scene.repo, "main", WORKFLOWS)
    for options, said in [
        ({"workflow": "none.yml"}, "404"),
        ({"workflow": "push.yml"}, "422 Workflow does not have"),
        ({"ref": "gone"}, "422 No ref found"),
        ({}, "422 Required input 'commit'"),
        ({"inputs": {"commit": "a", "other": "b"}}, "422 Unexpected inputs"),
        ({"person": scene.outsider}, "403"),
    ]:
        with pytest.raises(Refusal, match=said):
            await dispatch(scene, **options)
    assert scene.repo.workflow_runs == []
