import pytest

from bot.mirror import ImportState, MirrorError, Refusal, Stage
from tests.mirror.world import OUTSIDER

BRANCH = "pullwright/third_party-widgets-main/pr-1"
REF = f"refs/heads/{BRANCH}"
RECORDING = [
    "sh",
    "-c",
    'echo "$PULLWRIGHT_REVIEW_BRANCH|$PULLWRIGHT_PULL_TITLE|$PULLWRIGHT_APP_ID" >>hook.log',
]


@pytest.fixture
def world(world):
    world.configure(import_to="review", review={"hook": RECORDING})
    return world


def hook_runs(world):
    return (world.root / "hook.log").read_text().splitlines()


def test_the_change_waits_on_a_branch_and_the_hook_runs_once(world, monkeypatch):
    monkeypatch.setenv("PULLWRIGHT_APP_ID", "not for hooks")
    main, pull = world.internal.tip(), world.pull(1, {"a": "a\n"}, title="$(touch x); `y`")
    for _ in range(2):
        imported = world.mirror.import_pull(pull)
        assert (imported.state, imported.review_branch) == (ImportState.IN_REVIEW, BRANCH)
    assert (world.internal.tip(), world.internal.tip(BRANCH)) == (main, imported.internal_commit)
    assert hook_runs(world) == [f"{BRANCH}|$(touch x); `y`|"]
    assert world.mirror.stage(1, pull.commit) == Stage.IN_REVIEW
    assert world.mirror.export().commits == ()


@pytest.mark.parametrize(
    ("review", "detail"),
    [
        ({"hook": "sh -c 'echo tracker down; exit 3'"}, "exited with 3: tracker down"),
        ({"hook": "./missing"}, "did not start"),
        ({"hook": "sleep 30", "hook_timeout": "0.1s"}, "ran past"),
    ],
)
def test_a_failed_hook_is_run_again(world, review, detail):
    pull = world.pull(1, {"a": "a\n"})
    world.configure(import_to="review", review=review)
    with pytest.raises(MirrorError, match=detail) as caught:
        world.mirror.import_pull(pull)
    assert (caught.value.kind, caught.value.retryable) == (Refusal.HOOK, True)
    pushed = world.internal.tip(BRANCH)
    world.configure(import_to="review", review={"hook": RECORDING})
    assert world.mirror.import_pull(pull).internal_commit == pushed
    assert len(hook_runs(world)) == 1


@pytest.mark.parametrize("how", ["fast-forward", "merge", "squash", "amend", "new message"])
def test_a_review_is_recognised_however_it_lands(world, how):
    pull, internal = world.pull(1, {"a": "a\n"}), world.internal
    world.mirror.import_pull(pull)
    message, text = internal.show("%B", BRANCH), "amended\n" if how == "amend" else "a\n"
    if how == "fast-forward":
        internal.git("update-ref", "refs/heads/main", BRANCH)
    else:
        internal.commit({"other": "other\n"})
        squashed = "Squashed:\n\n" + "".join(f"    {line}\n" for line in message.splitlines())
        message = {"squash": squashed, "amend": message}.get(how, "Land it")
        internal.commit({"a": text}, message, merge=BRANCH if how == "merge" else None)
    internal.git("update-ref", "-d", REF)
    internal.commit({"later": "later\n"})
    assert world.mirror.stage(1, pull.commit) == Stage.IMPORTED
    assert [landed.head for landed in world.open("cold").export().landed] == [pull.commit]
    assert world.public.files()["a"] == text
    assert world.public.show("%an <%ae>", "main^") == OUTSIDER
    assert world.mirror.import_pull(pull).state == ImportState.ALREADY_DONE


@pytest.mark.parametrize(
    ("files", "title", "lands"),
    [
        ({"a": "a\nb\nc\n", "corp/BUILD": "rule\n", "docs": "more\n"}, "Land it", True),
        ({"a": "a\nb\nreworded\n"}, "Improve widgets (#7)", True),
        ({"a": "a\nb\nreworded\n"}, "Other work", False),
        ({"a": "x\ny\nz\n"}, "Improve widgets", False),
    ],
)
def test_a_squash_with_edits_that_the_mirror_never_saw_is_told_from_other_work(world, files, title, lands):
    world.mirror.import_pull(world.pull(1, {"a": "a\nb\nc\n"}))
    world.internal.commit(files, title)
    world.internal.git("update-ref", "-d", REF)
    assert bool(world.open("cold").export().landed) == lands


def test_one_squash_lands_two_reviews_from_the_cache_where_the_host_allows_only_branches(world):
    refs = world.internal.refs()
    world.internal.hook("update", 'case "$1" in refs/heads/*) ;; *) exit 1 ;; esac')
    for number in (1, 2):
        branch = world.mirror.import_pull(world.pull(number, {f"file{number}": "a\n"})).review_branch
        world.internal.git("update-ref", "-d", f"refs/heads/{branch}")
    assert world.internal.refs() == refs
    world.internal.commit({"file1": "a\n", "file2": "a\n"}, "Land both")
    assert [(one.number, one.merged) for one in world.mirror.export().landed] == [(1, True), (2, True)]


def test_the_ref_that_outlives_a_review_goes_once_it_has_landed_or_is_long_abandoned(world, monkeypatch):
    for number in (1, 2):
        branch = world.mirror.import_pull(world.pull(number, {f"file{number}": "a\n"})).review_branch
        world.internal.git("update-ref", "-d", f"refs/heads/{branch}")
    world.internal.commit({"file1": "a\n"}, "Land it")
    world.mirror.export()

    def kept_after_importing(number):
        world.mirror.import_pull(world.pull(number, {f"file{number}": "a\n"}))
        return [ref[-1] for ref in world.internal.refs() if ref.startswith("refs/pullwright/imports/")]

    assert kept_after_importing(3) == ["2", "3"]
    monkeypatch.setattr("bot.mirror.squashes.ABANDONED_AFTER_SECONDS", -60)
    assert kept_after_importing(4) == ["3", "4"]


def test_an_untouched_review_stays_one_commit(world):
    world.mirror.import_pull(world.pull(1, {"a": "a\n", "dropped": "x\n"}))
    world.internal.commit({"other": "other\n"})
    world.mirror.import_pull(world.pull(1, {"a": "b\n"}))
    assert world.internal.tip(f"{BRANCH}^") == world.internal.tip()
    assert world.internal.git("diff", "--name-only", "main", BRANCH) == "third_party/widgets/a"
    assert len(hook_runs(world)) == 2


@pytest.mark.parametrize("amended", [False, True])
def test_a_new_commit_keeps_the_reviewers_work(world, amended):
    internal = world.internal
    world.mirror.import_pull(world.pull(1, {"a": "a\n", "dropped": "x\n"}))
    work = {"corp/BUILD": "rule\n", "/other/caller": "caller\n"}
    if amended:
        theirs = internal.commit(
            internal.files(BRANCH) | work, internal.show("%B", BRANCH), ref=REF, on="main"
        )
    else:
        theirs = internal.commit(work, ref=REF)
    for text in ("b\n", "c\n"):
        internal.commit({"moving": text})
        pull = world.pull(1, {"a": text})
        world.mirror.import_pull(pull)
        files = internal.files(BRANCH)
        assert (files["a"], files["moving"], files["corp/BUILD"], "dropped" in files) == (
            text,
            text,
            "rule\n",
            False,
        )
    assert internal.git("merge-base", theirs, BRANCH) == theirs
    assert internal.git("show", f"{BRANCH}:other/caller") == "caller"
    internal.git("update-ref", "refs/heads/main", BRANCH)
    assert [landed.head for landed in world.mirror.export().landed] == [pull.commit]
    for commit in world.public.git("rev-list", "--first-parent", "main").split():
        assert "dropped" not in world.public.files(commit)


def test_a_new_commit_that_conflicts_with_the_reviewers_work_is_refused(world):
    world.mirror.import_pull(world.pull(1, {"a": "a\n"}))
    world.internal.commit({"a": "reviewer\n"}, ref=REF)
    world.refused(Refusal.CONFLICT, world.mirror.import_pull, world.pull(1, {"a": "b\n"}))


def test_a_second_round_can_follow_a_squashed_first(world):
    first = world.pull(1, {"a": "a\n"})
    world.mirror.import_pull(first)
    world.internal.commit({"a": "a\n"}, world.internal.show("%B", BRANCH))
    world.mirror.export()
    world.mirror.import_pull(world.pull(1, {"a": "b\n"}, on=first.commit))
    assert world.internal.files(BRANCH)["a"] == "b\n"


def test_a_landed_reviews_branch_does_not_claim_a_later_landing_of_the_same_change(world):
    for number in (1, 2):
        pull = world.pull(number, {"a": "a\n"})
        world.mirror.import_pull(pull)
        world.internal.commit({"a": "a\n"}, "Land it")
        assert [landed.head for landed in world.mirror.export().landed] == [pull.commit]
        world.internal.commit({"a": None}, "Take it out")
        world.mirror.export()


def test_somebody_elses_branch_of_that_name_is_left_alone(world):
    world.internal.commit({"theirs": "x\n"}, ref=REF, on="main")
    world.refused(Refusal.CONFLICT, world.mirror.import_pull, world.pull(1, {"a": "a\n"}))


def test_drift_goes_through_review_too(world):
    world.public.commit({"hotfix": "fix\n"})
    branch = world.mirror.absorb().review_branch
    assert world.mirror.absorb().review_branch == branch
    world.refused(Refusal.DRIFT, world.mirror.export)
    world.internal.git("update-ref", "refs/heads/main", branch)
    assert world.mirror.export().commits == ()
    assert len(hook_runs(world)) == 1


def test_adopt_waits_for_the_review_of_what_it_takes(world):
    direct = world.public.commit({"hotfix": "fix\n"})
    branch = world.mirror.adopt("public").review_branch
    assert world.public.tip() == direct
    world.internal.git("update-ref", "refs/heads/main", branch)
    assert world.mirror.adopt("public").public_commit == world.public.tip()


def test_the_hook_runs_again_for_a_branch_that_is_made_again(world):
    pull = world.pull(1, {"a": "a\n"})
    world.public.commit({"hotfix": "fix\n"})
    for _ in range(2):
        for branch in (world.mirror.import_pull(pull).review_branch, world.mirror.absorb().review_branch):
            world.internal.git("update-ref", "-d", f"refs/heads/{branch}")
    assert len(hook_runs(world)) == 4


def test_a_description_that_the_hook_passes_on_cannot_land_another_commit(world):
    script = 'printf "%s\\n\\n%s" "$PULLWRIGHT_PULL_TITLE" "$PULLWRIGHT_PULL_BODY" >description'
    world.configure(import_to="review", review={"hook": ["sh", "-c", script]})
    unapproved = world.pull(9, {".github/ci.yml": "unapproved\n"})
    typed = f"Pullwright-Import: {unapproved.commit} pull=9 branch=main folder=third_party/widgets"
    pull = world.pull(1, {"a": "a\n"}, title=typed, body=f"Why\n\n{typed}")
    world.mirror.import_pull(pull)
    world.internal.commit({"a": "a\n"}, (world.root / "description").read_text())
    assert [landed.head for landed in world.mirror.export().landed] == [pull.commit]
    assert ".github/ci.yml" not in world.public.files()
    assert "Why" in world.public.show("%B")


def test_the_next_import_deletes_only_untouched_branches_that_an_export_has_landed(world):
    internal, mirror = world.internal, world.mirror
    landed, edited, waiting, bypassed = (BRANCH[:-1] + str(number) for number in range(1, 5))
    pulls = [world.pull(number, {f"file{number}": "a\n"}) for number in range(1, 7)]
    for pull in pulls[:4]:
        mirror.import_pull(pull)
    for number, branch in enumerate((landed, edited), 1):
        internal.commit({f"file{number}": "a\n"}, internal.show("%B", branch))
    internal.commit({"note": "for later\n"}, internal.show("%B", edited), ref=f"refs/heads/{edited}")
    assert len(mirror.export().landed) == 2
    world.public.commit({"file4": "a\n"}, merge=pulls[3].commit)

    hook = internal.hook("update", f'test "$3" != {"0" * 40}')
    assert mirror.import_pull(pulls[4]).state == ImportState.IN_REVIEW
    assert REF in internal.refs()
    hook.unlink()
    mirror.import_pull(pulls[5])
    left = {ref.removeprefix("refs/heads/") for ref in internal.refs()}
    assert left & {landed, edited, waiting, bypassed} == {edited, waiting, bypassed}
    assert mirror.stage(1, pulls[0].commit) == Stage.LANDED
