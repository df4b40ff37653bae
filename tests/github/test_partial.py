import pytest

from bot.github.errors import Gone, Refused, TimedOut, Unavailable
from bot.github.partial import usable_data

PULL = "repository.pullRequest"
SUITE = f"{PULL}.tip.nodes.0.commit.statusCheckRollup.contexts.nodes.3.checkSuite"


def reply(*errors):
    def error(kind, path, message="No."):
        steps = [int(step) if step.isdigit() else step for step in path.split(".") if step]
        return {"message": message} | ({"type": kind} if kind else {}) | ({"path": steps} if steps else {})

    pull = {"files": {"nodes": [{"path": "a"}]}, "commits": {"nodes": [{"commit": {}}]}}
    return {"data": {"repository": {"pullRequest": pull}}, "errors": [error(*one) for one in errors]}


@pytest.mark.parametrize(
    ("errors", "failure"),
    [
        ([("NOT_FOUND", "repository")], Gone),
        ([("NOT_FOUND", PULL)], Gone),
        ([("NOT_FOUND", f"{PULL}.timelineItems.nodes.2")], Unavailable),
        ([("NOT_FOUND", f"{PULL}.timelineItems.nodes.2.author")], Unavailable),
        ([("NOT_FOUND", "repository.defaultBranchRef")], Unavailable),
        ([("NOT_FOUND", "repository.e0")], Unavailable),
        ([("NOT_FOUND", "")], Unavailable),
        ([("INTERNAL", f"{SUITE}.app")], Unavailable),
        ([("FORBIDDEN", SUITE)], Refused),
        ([("FORBIDDEN", f"{SUITE}.app"), ("NOT_FOUND", f"{PULL}.labels.nodes.0")], Unavailable),
        ([(None, "", "Something went wrong while executing your query.")], TimedOut),
        ([("RESOURCE_LIMITS_EXCEEDED", f"{PULL}.commits")], TimedOut),
        ([("NOT_FOUND", "repository", "Could not resolve 'acme/timeout'.")], Gone),
    ],
)
def test_an_error_whose_null_could_pass_for_nothing_fails_the_query(errors, failure):
    with pytest.raises(failure) as raised:
        usable_data(reply(*errors))
    assert raised.type is failure


@pytest.mark.parametrize(
    "path",
    [
        f"{SUITE}.app",
        f"{SUITE}.workflowRun",
        SUITE.replace("checkSuite", "creator"),
        f"{PULL}.reviewRequests.nodes.0.requestedReviewer",
    ],
)
def test_a_hidden_app_workflow_or_team_costs_nothing_else(path):
    assert usable_data(reply(("FORBIDDEN", path))) == reply()["data"]


@pytest.mark.parametrize(
    ("name", "rest", "other"), [("files", "", "commits"), ("commits", ".nodes.0.commit.authors", "files")]
)
def test_an_error_among_the_files_or_commits_makes_only_that_list_unknown(name, rest, other):
    pull = usable_data(reply(("UNPROCESSABLE", f"{PULL}.{name}{rest}")))["repository"]["pullRequest"]
    assert pull[name]["nodes"] is None
    assert pull[other]["nodes"]


def test_a_diff_that_times_out_costs_only_the_files():
    slow = (None, f"{PULL}.files", "Something went wrong while executing your query.")
    assert usable_data(reply(slow))["repository"]["pullRequest"]["files"]["nodes"] is None
    with pytest.raises(TimedOut):
        usable_data(reply(slow) | {"data": {"repository": {"pullRequest": None}}})
