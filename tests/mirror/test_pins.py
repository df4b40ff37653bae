"""A source of truth that is held at a tag or a commit."""

import pytest

from bot.config.mirror.schema import load_mirror
from bot.mirror import Refusal
from bot.model.problems import InvalidFile
from tests.mirror.test_pull_requests import FOLLOW, land
from tests.mirror.world import FOLDER


def test_an_export_stops_at_the_pin_and_nothing_is_imported_onto_it(world):
    def pin(name):
        world.configure(internal={"url": "internal.git", "path": FOLDER, "pin": name})

    released = world.internal.commit({"a": "1\n"})
    world.internal.commit({"a": "unreleased\n"})
    pin("v1")
    assert "no tag or commit v1" in str(world.refused(Refusal.SETTINGS, world.mirror.export))
    pin(released)
    world.mirror.export()
    assert world.public.files()["a"] == "1\n"
    assert "unreleased" not in world.public.everything()
    error = world.refused(Refusal.SETTINGS, world.mirror.import_pull, world.pull(1, {"b": "b\n"}))
    assert "`internal.pin`" in str(error)
    pin("v1")
    for target, kind, cause in [
        (f"{released}^", Refusal.REWRITTEN, "v1 does not descend from"),
        (f"{released}^{{tree}}", Refusal.SETTINGS, "not a commit"),
    ]:
        world.internal.git("tag", "--force", "v1", target)
        assert cause in str(world.refused(kind, world.mirror.export))


@pytest.mark.parametrize("import_to", ["branch", "pull_request"])
def test_follow_goes_to_a_release_on_another_branch_and_back_and_keeps_local_edits(empty, import_to):
    world = empty
    world.internal.commit({"/other": "o\n"})
    world.public.commit({"a": "0\n", "b": "b\n"})
    for number in "12":
        world.public.commit({"a": number, number: "new"}, ref=f"refs/heads/r{number}", on="main")
        world.public.git("tag", "-a", "-m", "Release", f"v{number}", f"r{number}")
    for step, number in enumerate("121"):
        public = {"url": "public.git", "pin": f"v{number}"}
        world.configure(source_of_truth="public", import_to=import_to, public=public)
        if world.open(f"cache {step}").follow().proposal:
            land(world.internal, FOLLOW, "squash")
        assert world.internal.files() == {"a": number, number: "new", "b": "local\n" if step else "b\n"}
        if not step:
            world.internal.commit({"b": "local\n"})
    again = world.mirror.follow()
    assert (again.commits, again.proposal) == ((), None)
    world.public.git("tag", "--force", "v1", "main")
    assert world.mirror.lag()[1].commits == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"public": {"url": "p", "pin": "v1"}}, "only the source of truth"),
        ({"internal": {"url": "i", "pin": "v1"}, "branches": ["r"]}, "one tag or commit"),
        ({"internal": {"url": "i", "pin": "v*"}}, "not a tag's name"),
        ({"internal": {"url": "i", "pin": None}}, "`pin` has no value"),
        ({"source_of_truth": "public", "transforms": [{"write": {"path": "a", "text": ""}}]}, "no export"),
    ],
)
def test_settings_that_cannot_work_are_refused(empty, settings, cause):
    empty.configure(**settings)
    with pytest.raises(InvalidFile, match=cause):
        load_mirror(empty.file)
