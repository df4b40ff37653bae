from dataclasses import replace

import pytest

from bot.model.decisions.people import PersonRefused
from bot.policy.decide import decide
from tests.policy.cases import START, rules_of, snapshot_of


def requests_made(settings, gone, codeowners=""):
    """Decide until nothing more is asked, while GitHub refuses the names in `gone` and takes the others."""
    loads = {f"load:{login}::fresh": load for load, login in enumerate(("ann", "bob", "cy", "dee"))}
    snapshot, made = replace(snapshot_of(answers=loads), codeowners=codeowners), []
    while True:
        entries = decide(snapshot, rules_of(settings)).entries
        if not entries.errands:
            return made
        (errand,) = entries.errands
        made.append(" ".join(errand.names))
        refused = [
            PersonRefused(errand.kind, name).record(None, START) for name in errand.names if name in gone
        ]
        taken = tuple(name for name in errand.names if name not in gone)
        field = "assignees" if errand.kind == "assign" else "reviewers"
        pull = replace(snapshot.pull, **{field: getattr(snapshot.pull, field) + taken})
        records = replace(snapshot.records, rulings=(*snapshot.records.rulings, *entries.rulings, *refused))
        snapshot = replace(snapshot, pull=pull, records=records)


@pytest.mark.parametrize("section", ["reviewers", "assign"])
@pytest.mark.parametrize(
    ("count", "gone", "expected"),
    [
        (2, [], ["ann bob"]),
        (2, ["ann"], ["ann bob", "cy"]),
        (2, ["ann", "cy"], ["ann bob", "cy", "dee"]),
        (2, ["ann", "bob"], ["ann bob", "cy dee"]),
        (1, ["ann", "bob", "cy", "dee"], ["ann", "bob", "cy", "dee"]),
        (4, ["bob"], ["ann bob cy dee"]),
    ],
)
def test_the_next_least_loaded_takes_the_place_of_someone_whom_github_refuses(section, count, gone, expected):
    rule = {"users": ["author", "ann", "bob", "cy", "dee"], "count": count}
    assert requests_made({section: {"all": rule}}, gone) == expected


def test_a_refused_team_is_not_asked_again_and_takes_nobody_more():
    rule = {"users": ["ann", "bob"], "teams": ["acme/old", "acme/core"]}
    assert requests_made({"reviewers": {"all": rule}}, ["acme/old"]) == ["ann acme/old acme/core"]


def test_a_code_owner_who_has_left_gives_way_to_another_and_then_to_a_team():
    made = requests_made({"review": {"request_owners": True}}, ["ann", "bob"], "* @ann @bob @acme/core")
    assert made == ["ann", "bob", "acme/core"]
