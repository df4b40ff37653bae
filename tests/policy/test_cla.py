from dataclasses import replace

from bot.model.cla import Agreement, Signature
from bot.model.people import Account
from bot.model.pulls import Commit, Identity
from bot.policy.decide import decide
from bot.text.escape import fit
from tests.policy.cases import AUTHOR, HEAD, START, rules_of, snapshot_of


def check_for(authors, text="Terms"):
    """The opener has signed."""
    snapshot = snapshot_of(commits=(Commit(HEAD, tuple(authors)),))
    records = replace(snapshot.records, signatures=(Signature("acme", "1", "", AUTHOR, START, ""),))
    snapshot = replace(snapshot, records=records, agreements=(Agreement("acme", "1", text, "0" * 64),))
    plan = decide(snapshot, rules_of({"cla": {"agreement": "acme", "exempt": ["tool[bot]"]}}))
    return next(check for check in plan.checks if check.name == "cla/pullwright")


def test_an_exempt_apps_name_in_an_address_does_not_exempt_the_account_with_that_id():
    claimed = Identity("A tool", "5+tool[bot]@users.noreply.github.com", Account(5, "tool[bot]"))
    assert check_for([claimed]).conclusion == "success"
    check = check_for([claimed, Identity("Colleague", "c@example.com", Account(5, "colleague"))])
    assert "Not signed by `@colleague`" in check.summary


def test_a_long_list_of_missing_people_does_not_cut_the_quoted_agreement_short():
    authors = [Identity("名" * 120, f"{number}@example.com", None) for number in range(50)]
    assert "The last clause." in fit(check_for(authors, "A clause.\n" * 3990 + "The last clause.").summary)
