from types import SimpleNamespace

import pytest

from bot.github import inspection

OURS, OTHERS = {"apps": [{"id": 7}]}, {"apps": [{"id": 8}]}


@pytest.mark.parametrize(
    ("settings", "obstacles"),
    [
        (
            {"required_pull_request_reviews": {"bypass_pull_request_allowances": OURS}, "restrictions": OURS},
            (),
        ),
        ({"required_pull_request_reviews": {"url": ""}}, ("Require a pull request before merging",)),
        ({"restrictions": OTHERS, "lock_branch": {"enabled": False}}, ("Restrict who can push",)),
        ({"required_linear_history": {"enabled": True}}, ("Require linear history",)),
    ],
)
async def test_classic_protection_stops_the_app_unless_it_is_listed(settings, obstacles):
    async def getitem(url, _names):
        return settings if url.endswith("/protection") else {"protected": True}

    found = await inspection.protection(
        SimpleNamespace(getitem=getitem, find=getitem), "acme/library", "main", 7
    )
    assert (found.obstacles, found.complete) == (obstacles, True)
