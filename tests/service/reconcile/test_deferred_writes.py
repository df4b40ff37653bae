from bot.model.plan import Label
from bot.model.writes import AddLabels, RemoveLabel
from bot.service.reconcile.deferred_writes import is_cosmetic
from tests.policy.cases import rules_of


def test_a_label_that_a_gate_relies_on_to_remember_a_condition_is_never_put_off():
    when = {"paths": "*.c"}
    labels = {
        "follows": {"when": when},
        "kept": {"when": when, "keep": True},
        "audited": {"remove_when": when},
        "kept for show": {"when": when, "keep": True},
    }
    rules = rules_of({"labels": labels, "land": {"via": "merge", "when": {"labels": list(labels)[:3]}}})
    for write in (RemoveLabel, lambda name: AddLabels((Label(name, True, ""),))):
        assert [name for name in labels if is_cosmetic(write(name), rules)] == ["follows", "kept for show"]
