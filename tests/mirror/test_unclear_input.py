"""Files and commits of which the mirror cannot tell what was meant to be public."""

import pytest

from bot.mirror import Refusal
from tests.mirror.world import BLOCK

LINK = ("120000", "../elsewhere")
UNCLOSED = "# BEGIN-INTERNAL\nplan = 1\n"


@pytest.mark.parametrize("end", ["", "\n"])
def test_a_marker_in_a_file_with_only_carriage_returns_is_refused_not_exported_empty(world, end):
    text = f"a\n{BLOCK}b\n"
    world.internal.commit({"old.txt": text.replace("\n", "\r") + end, "plain.txt": "a\rb\r"})
    assert "old.txt: line 1: a strip marker" in str(world.refused(Refusal.LEAK, world.mirror.export))
    world.internal.commit({"old.txt": text.replace("\n", "\r\n")})
    world.mirror.export()
    files = world.public.files()
    assert (files["old.txt"], files["plain.txt"]) == ("a\r\nb\r\n", "a\rb\r")


def test_a_gitmodules_link_crosses_in_neither_direction(world):
    names = [".gitmodules", ".github/.GitModules. ", "docs/gitmod~1", ".git\u200cmodules"]
    for number, name in enumerate(names, 1):
        refusal = world.refused(
            Refusal.UNSUPPORTED, world.mirror.import_pull, world.pull(number, {name: LINK})
        )
        assert "is a symbolic link" in refusal.public_reason
    world.land(world.pull(9, {".gitmodules": "# none yet\n", "gitmodules": LINK}))
    assert world.public.files()["gitmodules"] == LINK
    world.internal.commit({".gitmodules": LINK})
    assert "symbolic link" in str(world.refused(Refusal.UNSUPPORTED, world.mirror.export))


def test_commits_that_only_open_and_close_a_marker_keep_their_messages_out_of_a_fold(world):
    world.internal.commit({"README.md": f"Widgets\n{UNCLOSED}"}, "Start the skunkworks")
    world.internal.commit({"a": "a\n"}, "Add a")
    world.internal.commit({"README.md": f"Widgets\n{UNCLOSED}# END-INTERNAL\n"}, "Hide the skunkworks")
    world.mirror.export()
    assert world.public.subjects()[1:] == ["Add a"]

    world.internal.commit({"a": f"b\n{UNCLOSED}"}, "More skunkworks")
    world.internal.commit({"a": f"b\n{UNCLOSED}# END-INTERNAL\n"}, "Hide more skunkworks")
    world.mirror.export()
    assert world.public.files()["a"] == "b\n"
    assert "skunkworks" not in world.public.everything()
