"""Whose installations are served."""

from types import SimpleNamespace

import pytest

from bot.github.installations import ServedInstallations

ACME, OTHER = {"id": 1, "login": "acme"}, {"id": 2, "login": "other"}
ENTERPRISE = {"id": 1, "slug": "big"}


def served(app, accounts):
    async def getitem(_path):
        return app

    return ServedInstallations(SimpleNamespace(getitem=getitem), accounts)


@pytest.mark.parametrize(
    ("owner", "accounts", "account", "expected"),
    [
        (ACME, [], ACME, True),
        (ACME, [], OTHER, False),
        (ACME, [2], OTHER, True),
        (ACME, None, OTHER, True),
        (ACME, [], {"id": 3, "login": "acme"}, False),
        (ACME, [1], ENTERPRISE, False),
        (ENTERPRISE, [], OTHER, True),
        (None, [], None, False),
    ],
)
async def test_the_owner_and_named_accounts_are_served_by_id(owner, accounts, account, expected):
    installations = served({"owner": owner}, accounts)
    assert await installations.among([{"id": 7, "account": account}]) == ([7] if expected else [])
    assert await installations.is_unserved(7, None) is not expected


async def test_an_app_that_is_transferred_serves_its_new_owner():
    installations = served(app := {"owner": ACME}, [])
    assert await installations.among([{"id": 7, "account": ACME}]) == [7]
    app["owner"] = OTHER
    assert await installations.among([{"id": 7, "account": ACME}, {"id": 8, "account": OTHER}]) == [8]
