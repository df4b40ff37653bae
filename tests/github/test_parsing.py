from bot.github import parsing


def run(id, suite, conclusion):
    return {
        "__typename": "CheckRun", "databaseId": id, "name": "test", "status": "COMPLETED",
        "conclusion": conclusion, "externalId": None,
        "checkSuite": {"id": suite, "app": {"databaseId": 15368, "slug": "github-actions"}},
    }  # fmt: skip


def conclusions(*runs):
    return [check.conclusion for check in parsing.checks(runs, own_app=1)]


def test_one_workflows_success_does_not_hide_anothers_failure_of_the_same_name():
    assert conclusions(run(1, "a", "FAILURE"), run(2, "b", "SKIPPED")) == ["failure", "skipped"]


def test_a_re_run_replaces_its_failure_and_a_later_run_the_one_that_it_cancelled():
    assert conclusions(run(2, "a", "SUCCESS"), run(1, "a", "FAILURE")) == ["success"]
    assert conclusions(run(1, "a", "CANCELLED"), run(2, "b", "SUCCESS")) == ["success"]
    assert conclusions(run(1, "a", "SUCCESS"), run(2, "b", "CANCELLED")) == ["success", "cancelled"]
