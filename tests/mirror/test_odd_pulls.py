"""Pull requests of unusual shape, which must neither lose work nor stop the mirror."""

import pytest

from bot.mirror import ImportState, PullChange, Refusal

REVIEW = "pullwright/third_party-widgets-main/pr-1"


@pytest.mark.parametrize("rest", [{}, {".github/ci.yml": "ci\n"}])
def test_a_head_that_takes_back_an_unexported_import_is_imported_too(world, rest):
    first = world.pull(1, {"README.md": "Mistake\n"})
    world.mirror.import_pull(first)
    second = world.pull(1, {"README.md": "Widgets\n", **rest}, on=first.commit)
    world.land(second)
    assert world.internal.files()["README.md"] == "Widgets\n"
    assert world.public.files() == world.public.files(second.commit)
    assert world.public.git("merge-base", "main", second.commit) == second.commit


def test_a_head_that_takes_back_what_is_in_review_updates_the_review(world):
    world.configure(import_to="review")
    world.mirror.import_pull(world.pull(1, {"README.md": "Mistake\n"}))
    second = world.pull(1, {".github/ci.yml": "ci\n"})
    assert world.mirror.import_pull(second).state == ImportState.IN_REVIEW
    world.internal.git("update-ref", "refs/heads/main", REVIEW)
    world.mirror.export()
    assert world.public.files() == world.public.files(second.commit)


@pytest.mark.parametrize("branch", ["BEGIN-INTERNAL", "fix-END-INTERNAL", "END_PUBLIC"])
def test_a_marker_in_a_branchs_name_stops_no_export(world, branch):
    world.configure(messages={"only": {"begin": "BEGIN_PUBLIC", "end": "END_PUBLIC"}})
    pull = world.pull(1, {"a": "a\n"}, origin=f"outsider:{branch}")
    assert [landed.head for landed in world.land(pull).landed] == [pull.commit]


def test_a_marker_in_a_co_authors_name_stops_no_export_after_an_absorb(world):
    world.public.commit({"a": "a\n"}, "Fix\n\nCo-authored-by: BEGIN-INTERNAL <someone@home.test>")
    world.internal.commit({"b": "b\n"})
    world.mirror.absorb()
    world.mirror.export()
    assert world.mirror.verify().differences == ()


def _literal(world, kind, content):
    return world.public.git("hash-object", "-w", "--literally", "-t", kind, "--stdin", stdin=content)


def _pull_of(world, tree, headers="", message=b"Change\n"):
    person = "Outsider <outsider@home.test> 1700000000 +0000"
    head = f"tree {tree}\nparent {world.public.tip()}\nauthor {person}\ncommitter {person}\n{headers}\n"
    commit = _literal(world, "commit", head.encode() + message)
    world.public.git("update-ref", "refs/pull/1/head", commit)
    return PullChange(1, commit)


@pytest.mark.parametrize(
    "path", [".github/../x", ".github/.git/config", "docs/.g\u200cit/config", "\ufeff.GIT/config"]
)
def test_a_name_that_escapes_a_checkout_is_refused_in_public_only_paths_too(world, path):
    *folders, name = path.split("/")
    entry = f"100644 blob {_literal(world, 'blob', b'x')}\t{name}\n"
    for folder in reversed(folders):
        entry = f"040000 tree {world.public.git('mktree', stdin=entry.encode())}\t{folder}\n"
    tree = world.public.git("mktree", stdin=f"{world.public.git('ls-tree', 'main')}\n{entry}".encode())
    error = world.refused(Refusal.UNSUPPORTED, world.mirror.import_pull, _pull_of(world, tree))
    assert "not a safe name" in error.public_reason


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("UTF-16", b"Fix\n"), ("UTF-16", b"Fix!\n"), ("cp037", b"Fix\n"), ("unicode_escape", b"Fix \\ud800\n")],
)
def test_a_commit_that_misnames_its_encoding_lands(world, encoding, message):
    tree = world.public.show("%T", world.pull(1, {"a": "a\n"}).commit)
    pull = _pull_of(world, tree, f"encoding {encoding}\n", message)
    assert [landed.head for landed in world.land(pull).landed] == [pull.commit]
    assert "\n\nFix" in world.public.show("%B")


def test_a_branch_can_be_named_without_its_refs_prefix_again_and_again(world):
    head = world.public.commit({"a": "a\n"}, ref="refs/heads/fix", on="main")
    assert [world.mirror.resolve("fix") for _ in range(3)] == [head] * 3
