"""A refused change goes to an internal branch with its conflict marked, and lands once it is settled."""

import json

import pytest
from click.testing import CliRunner

from bot.cli.mirror import command
from bot.mirror import ImportState, MirrorError, Refusal, Stage
from tests.mirror.world import BLOCK, CORE, FILES, OUTSIDER, PUBLIC_CORE

BETWEEN = PUBLIC_CORE.replace("line4 ", "widgets.between()\nline4 ")
SETTLED = CORE.replace("line4 ", "corp.widgets.between()\nline4 ")
MARKED = CORE.replace(
    BLOCK,
    f"<<<<<<< pullwright: internal\n{BLOCK}=======\ncorp.widgets.between()\n>>>>>>> pullwright: public\n",
)


def run(world, name, *options):
    arguments = [name, str(world.file), "--cache-dir", str(world.root / "cache"), "--json", *options]
    return json.loads(CliRunner().invoke(command, arguments).stdout)


def settle(world, branch, how, files):
    internal, ref = world.internal, f"refs/heads/{branch}"
    internal.commit(files, "Keep the skunkworks first", ref=ref)
    if how == "fast-forward":
        internal.git("update-ref", "refs/heads/main", ref)
    else:
        internal.commit(internal.files(branch), "Land it", merge=branch if how == "merge" else None)
    internal.git("update-ref", "-d", ref)


@pytest.mark.parametrize("how", ["fast-forward", "merge", "squash"])
def test_a_settled_pull_request_ends_merged_under_its_authors_name(world, how):
    pull = world.pull(1, {"src/core.py": BETWEEN, "new": "new\n"})
    assert "--mark-conflicts" in str(world.refused(Refusal.ROUND_TRIP, world.mirror.import_pull, pull))
    handed = run(world, "import", "--pr", "1", "--mark-conflicts")
    branch = handed["review_branch"]
    assert (handed["conflicts"], world.internal.files()) == (["src/core.py"], FILES)
    assert world.internal.files(branch) == FILES | {"lib/core.py": MARKED, "new": "new\n"}

    settle(world, branch, how, {"lib/core.py": SETTLED})
    assert [(one.head, one.merged) for one in world.open("cold").export().landed] == [(pull.commit, True)]
    assert world.public.files() == world.public.files(pull.commit)
    assert world.public.show("%an <%ae>") == OUTSIDER
    for word in ("<<<<<<<", "skunkworks"):
        assert word not in world.public.everything()


def test_asking_again_keeps_the_work_on_the_branch(world):
    pull = world.pull(1, {"src/core.py": BETWEEN})
    branch = world.mirror.import_pull(pull, mark_conflicts=True).review_branch
    work = world.internal.commit({"lib/core.py": SETTLED}, ref=f"refs/heads/{branch}")
    assert world.mirror.import_pull(pull, mark_conflicts=True).internal_commit == work
    assert world.mirror.stage(1, pull.commit) == Stage.NOT_IMPORTED


def test_a_marker_that_is_left_is_never_exported_but_other_conflict_markers_are(world):
    manual = {"manual.md": "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> topic\n"}
    world.land(world.pull(1, manual))
    assert world.public.files().items() >= manual.items()
    world.refused(
        Refusal.ROUND_TRIP, world.mirror.import_pull, world.pull(2, {"a": MARKED.replace(BLOCK, "")})
    )
    for left in (MARKED, MARKED.replace("<<<<<<< pullwright: internal\n", "")):
        world.internal.commit({"lib/core.py": left})
        assert "not settled" in str(world.refused(Refusal.LEAK, world.mirror.export))


@pytest.mark.parametrize(
    "files",
    [
        {"src/core.py": None},
        {"src/core.py": None, "src/moved.py": BETWEEN},
        {"src/core.py": PUBLIC_CORE.partition("line3")[0], "src/rest.py": PUBLIC_CORE.partition("= 2\n")[2]},
        {"README.md": "Theirs\n"},
    ],
    ids=["deleted", "renamed", "split", "newer work"],
)
def test_other_conflicts_are_marked_with_nothing_internal_lost(world, files):
    world.internal.commit({"README.md": "Ours\n"})
    handed = world.mirror.import_pull(world.pull(1, files), mark_conflicts=True)
    on_branch = world.internal.files(handed.review_branch)
    (marked,) = (text for text in on_branch.values() if "<<<<<<<" in text)
    assert ("Ours\n=======\nTheirs" if "README.md" in files else BLOCK) in marked


def test_a_change_with_no_conflict_is_imported_as_usual(world):
    assert (
        world.mirror.import_pull(world.pull(1, {"a": "a\n"}), mark_conflicts=True).state
        == ImportState.IMPORTED
    )


def test_drift_is_settled_the_same_way(world):
    world.public.commit({"src/core.py": BETWEEN})
    world.refused(Refusal.ROUND_TRIP, world.mirror.absorb)
    settle(
        world, run(world, "absorb", "--mark-conflicts")["review_branch"], "merge", {"lib/core.py": SETTLED}
    )
    world.internal.commit({"later": "later\n"})
    world.mirror.export()
    assert world.mirror.verify().differences == ()


@pytest.mark.parametrize("how", ["merge", "squash"])
def test_a_follower_carries_on_from_the_settled_commit(empty, how):
    world = empty
    world.configure(source_of_truth="public")
    world.public.commit({"README.md": "Widgets\n", "src/core.py": PUBLIC_CORE})
    world.internal.commit(FILES)
    world.mirror.adopt()
    stuck = world.public.commit({"src/core.py": BETWEEN})
    world.public.commit({"later": "later\n"}, "Later")
    world.refused(Refusal.ROUND_TRIP, world.mirror.follow)
    branch = f"pullwright/third_party-widgets-main/conflict-follow-{stuck[:12]}"
    with pytest.raises(MirrorError, match=branch):
        world.mirror.follow(mark_conflicts=True)
    # With the record of a merge, even a version that differs from the public one counts as settled.
    settled = SETTLED.replace("between", "ours") if how == "merge" else SETTLED
    settle(world, branch, how, {"lib/core.py": settled})
    assert [commit.subject for commit in world.mirror.follow().commits] == ["Later"]
    assert world.internal.files()["lib/core.py"] == settled
