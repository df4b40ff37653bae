import pytest

from bot.github import checks


def run(
    id, conclusion, *, suite=None, app="github-actions", workflow=None, number=None, event="pull_request"
):
    of_workflow = {"runNumber": number or id, "event": event, "workflow": {"id": workflow}}
    return {
        "__typename": "CheckRun", "databaseId": id, "name": "test", "status": "COMPLETED",
        "conclusion": conclusion.upper(), "externalId": None,
        "checkSuite": {
            "id": suite or f"suite {id}",
            "app": app and {"databaseId": 15368, "slug": app},
            "workflowRun": workflow and of_workflow,
        },
    }  # fmt: skip


STANDING = {
    "a re-run": ([run(2, "success", suite="a"), run(1, "failure", suite="a")], ["success"]),
    "a newer run": ([run(1, "failure", workflow="w"), run(2, "success", workflow="w")], ["success"]),
    "a newer failure": ([run(1, "success", workflow="w"), run(2, "failure", workflow="w")], ["failure"]),
    "an older run whose job began later": (
        [run(1, "failure", workflow="w", number=8), run(2, "success", workflow="w", number=7)],
        ["failure"],
    ),
    "two workflows": (
        [run(1, "failure", workflow="v"), run(2, "success", workflow="w")],
        ["failure", "success"],
    ),
    "two events": (
        [run(1, "failure", workflow="w"), run(2, "success", workflow="w", event="push")],
        ["failure", "success"],
    ),
    "hidden workflows": ([run(1, "failure"), run(2, "skipped")], ["failure", "skipped"]),
    "two Apps": ([run(1, "failure", app="a"), run(2, "success", app="b")], ["failure", "success"]),
    "hidden Apps": ([run(1, "cancelled", app=None), run(2, "success", app=None)], ["cancelled", "success"]),
    "cancelled for a later run": ([run(1, "cancelled"), run(2, "success")], ["success"]),
    "cancelled for another event": (
        [run(1, "cancelled", workflow="w", event="push"), run(2, "success", workflow="w")],
        ["success"],
    ),
    "cancelled in another workflow": (
        [run(1, "cancelled", workflow="v"), run(2, "success", workflow="w")],
        ["cancelled", "success"],
    ),
    "cancelled last": ([run(1, "success"), run(2, "cancelled")], ["success", "cancelled"]),
}  # fmt: skip


@pytest.mark.parametrize(("runs", "conclusions"), STANDING.values(), ids=STANDING)
def test_a_result_is_replaced_only_by_a_newer_one_from_the_same_source(runs, conclusions):
    assert [check.conclusion for check in checks.current(runs, own_app=1)] == conclusions
