import pytest

from bot.mirror import MirrorError, PendingState, Refusal
from tests.mirror.world import BLOCK

NUMBER = 704525661
BRANCH, REF = f"test_{NUMBER}", f"refs/heads/public/{NUMBER}"
MESSAGE = f"Support bfloat16 matmul\n\nFaster.\n{BLOCK}\nChange-Id: I77"


@pytest.fixture
def world(world):
    world.configure(export_pending="refs/heads/public/*", trailer="PiperOrigin-RevId")
    return world


def revise(world, text, message=MESSAGE, ref=REF):
    return world.internal.commit({"lib/matmul.py": text}, message, ref=ref, on="main")


def test_a_pending_change_is_revised_in_place_and_ends_merged(world):
    heads = []
    for text in ("one\n", "two\n", "corp.widgets\n"):
        revise(world, text)
        (pending,) = world.mirror.sync_pending()
        assert (pending.number, pending.branch, pending.state) == (NUMBER, BRANCH, PendingState.OPEN)
        assert (pending.title, pending.body) == ("Support bfloat16 matmul", "Faster.")
        assert world.public.tip(f"{BRANCH}^") == world.public.tip()
        heads.append(pending.head)
    assert len(set(heads)) == 3
    assert world.public.files(BRANCH)["src/matmul.py"] == "widgets\n"
    world.internal.commit({"other": "other\n"})
    world.mirror.export()
    assert world.open("cold").sync_pending() == (pending,)

    log = world.root / "pushes"
    world.public.hook("post-receive", f"cut -d' ' -f2,3 >>{log}")
    final = world.internal.commit({"lib/matmul.py": "amended as it landed\n"}, "Reworded\n\nChange-Id: I77")
    world.mirror.export()
    tip = world.public.tip()
    assert log.read_text().splitlines() == [f"{tip} refs/heads/{BRANCH}", f"{tip} refs/heads/main"]
    assert world.public.show("%B").endswith(f"PiperOrigin-RevId: {final}")
    assert [(p.state, p.head) for p in world.mirror.sync_pending()] == [(PendingState.LANDED, tip)]
    assert world.mirror.remove_pending(NUMBER)
    assert not world.mirror.remove_pending(NUMBER)
    assert world.mirror.sync_pending() == ()
    assert list(world.public.refs()) == ["refs/heads/main"]
    assert "corp" not in world.public.everything()


@pytest.mark.parametrize("how", ["fast-forward", "merge", "squash"])
def test_a_landing_is_not_taken_for_abandonment(world, how):
    revise(world, "one\n", "First")
    world.internal.commit({"b": "b\n"}, "Second", ref=REF)
    assert world.mirror.sync_pending()[0].title == "First"
    if how == "fast-forward":
        world.internal.git("update-ref", "refs/heads/main", REF)
    else:
        world.internal.commit(
            {"lib/matmul.py": "one\n", "b": "b\n"}, "Land", merge=REF if how == "merge" else None
        )
    world.internal.git("update-ref", "-d", REF)
    cold = world.open("cold")
    assert cold.sync_pending()[0].state == PendingState.OPEN
    cold.export()
    assert [(p.state, p.head) for p in cold.sync_pending()] == [(PendingState.LANDED, world.public.tip())]


def test_a_deleted_ref_is_abandoned(world):
    revise(world, "one\n")
    world.mirror.sync_pending()
    world.internal.git("update-ref", "-d", REF)
    world.internal.commit({"corp/x": "x\n"})
    assert world.open("cold").sync_pending()[0].state == PendingState.ABANDONED
    assert world.mirror.remove_pending(NUMBER)


def test_a_failure_between_the_two_pushes_is_made_good(world):
    revise(world, "one\n")
    world.mirror.sync_pending()
    world.internal.git("update-ref", "refs/heads/main", REF)
    refusing = world.public.hook("update", 'test "$1" != refs/heads/main')
    with pytest.raises(MirrorError):
        world.mirror.export()
    assert world.mirror.sync_pending()[0].state == PendingState.OPEN
    refusing.unlink()
    world.public.commit({".github/ci": "ci\n"})
    world.open("cold").export()
    assert world.public.tip(BRANCH) == world.public.tip()


def test_only_matching_refs_that_show_go_out_and_names_stay_private(world):
    revise(world, "private\n", ref="refs/heads/topic")
    world.internal.commit({"corp/x": "x\n"}, ref="refs/heads/public/5", on="main")
    revise(world, "one\n", ref="refs/heads/public/code-name")
    (pending,) = world.mirror.sync_pending()
    assert list(world.public.refs()) == ["refs/heads/main", f"refs/heads/test_{pending.number}"]
    assert "code-name" not in world.public.everything()


def test_unexported_commits_beneath_a_change_do_not_go_out_with_it(world):
    world.internal.commit({"unreleased": "unreleased\n"})
    revise(world, "one\n")
    world.mirror.sync_pending()
    assert "unreleased" not in world.public.everything()


@pytest.mark.parametrize("leak", [{"text": "corp.example\n"}, {"text": "ok\n", "message": "corp.example"}])
def test_a_leaking_revision_is_held_back_without_stopping_others(world, leak):
    revise(world, **leak)
    revise(world, "fine\n", ref="refs/heads/public/999999999")
    refused, other = world.mirror.sync_pending()
    assert (refused.state, refused.head, refused.title, other.state) == ("refused", None, "", "open")
    revise(world, "clean\n")
    clean = world.mirror.sync_pending()[0]
    revise(world, **leak)
    held = world.mirror.sync_pending()[0]
    assert (held.state, held.head, "forbidden" in held.problem) == (PendingState.OPEN, clean.head, True)
    assert "corp.example" not in world.public.everything()


@pytest.mark.parametrize("built_on_ours", [False, True])
def test_a_branch_that_the_mirror_did_not_make_is_never_touched(world, built_on_ours):
    revise(world, "one\n")
    world.mirror.sync_pending()
    copied = world.public.show("%B", BRANCH)
    theirs = world.public.commit(
        {"x": "x\n"}, copied, ref=f"refs/heads/{BRANCH}", on=BRANCH if built_on_ours else "main"
    )
    revise(world, "two\n")
    assert world.mirror.sync_pending()[0].state == PendingState.REFUSED
    assert not world.mirror.remove_pending(NUMBER)
    world.internal.git("update-ref", "refs/heads/main", REF)
    world.mirror.export()
    assert world.public.tip(BRANCH) == theirs


def test_a_preview_merged_in_public_is_drift(world):
    revise(world, "one\n")
    world.mirror.sync_pending()
    world.public.git("update-ref", "refs/heads/main", BRANCH)
    world.refused(Refusal.DRIFT, world.mirror.export)


def test_a_change_goes_to_the_branch_that_it_is_based_on(world):
    world.configure(export_pending="refs/heads/public/*", branches={"r1": "r1"})
    world.public.git("branch", "r1", "main")
    world.internal.commit({"release": "1\n"}, ref="refs/heads/r1", on="main")
    world.open(branch="r1").export()
    world.internal.commit({"fix": "fix\n"}, ref=REF, on="r1")
    assert world.mirror.sync_pending() == ()
    assert world.open(branch="r1").sync_pending()[0].state == PendingState.OPEN
    assert world.mirror.sync_pending() == ()


def test_a_change_that_was_started_from_a_private_branch_is_held_back(world):
    fork = revise(world, "zeus\n", ref="refs/heads/topic")
    world.internal.commit({"more": "more\n"}, ref="refs/heads/topic")
    world.internal.commit({"b": "b\n"}, ref=REF, on=fork)
    (held,) = world.mirror.sync_pending()
    assert (held.state, held.refusal) == (PendingState.REFUSED, Refusal.LEAK)
    assert "internal branch topic" in held.problem
    world.internal.git("update-ref", "refs/heads/topic", REF)
    assert world.mirror.sync_pending()[0].state == PendingState.OPEN
