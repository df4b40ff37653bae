"""The `write` transform."""

import pytest

from bot.mirror import Refusal
from tests.mirror.world import SETTINGS


def writing(world, path, text, *later):
    world.configure(transforms=[*SETTINGS["transforms"], {"write": {"path": path, "text": text}}, *later])


def test_a_written_file_hides_the_internal_one_and_no_pull_request_changes_it(world):
    world.internal.commit({"OWNERS": "zeus-team\n"}, "Give it to zeus")
    writing(world, "OWNERS", "corp.widgets\n")
    world.mirror.export()
    assert world.public.files()["OWNERS"] == "corp.widgets\n"
    world.internal.commit({"OWNERS": "zeus-leads\n", "a": "a\n"}, "Hand zeus over")
    world.land(world.pull(1, {"b": "b\n"}))
    assert {"OWNERS": "corp.widgets\n", "a": "a\n", "b": "b\n"}.items() <= world.public.files().items()
    assert "zeus" not in world.public.everything()
    error = world.refused(Refusal.ROUND_TRIP, world.mirror.import_pull, world.pull(2, {"OWNERS": "me\n"}))
    assert "OWNERS" in error.public_reason
    world.internal.commit({"OWNERS": None})
    writing(world, "OWNERS", "new\n")
    world.mirror.export()
    assert world.public.files()["OWNERS"] == "new\n"


@pytest.mark.parametrize(
    ("text", "later", "kind"),
    [
        ("at corp.example\n", [], Refusal.LEAK),
        ("", [{"verify": {"match": "Licence", "paths": ["NOTICE"]}}], Refusal.LEAK),
        ("", [{"move": {"internal": "README.md", "public": "NOTICE"}}], Refusal.SETTINGS),
    ],
)
def test_a_written_file_is_checked_like_any_other(world, text, later, kind):
    writing(world, "NOTICE", text, *later)
    world.refused(kind, world.mirror.export)
