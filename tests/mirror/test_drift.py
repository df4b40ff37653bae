import pytest

from bot.mirror import ImportState, Refusal, Stage
from bot.model.mirror import Difference
from tests.mirror.world import CORE, FILES, PUBLIC_CORE


def test_a_direct_commit_is_named_and_stops_the_export(world):
    direct = world.public.commit({"hotfix": "fix\n"}, "Hot fix")
    harmless = world.public.commit({".github/ci": "ci\n"})
    world.internal.commit({"a": "a\n"})
    error = world.refused(Refusal.DRIFT, world.mirror.export)
    assert direct in str(error)
    assert "hotfix" in str(error)
    assert harmless not in str(error)
    assert direct[:12] in error.public_reason


def test_drift_in_public_only_files_is_kept(world):
    for number in range(3):
        world.public.commit({".github/ci": f"{number}\n"})
    world.internal.commit({"a": "a\n", ".github/ci": "internal\n"})
    world.mirror.export()
    assert world.public.files()[".github/ci"] == "2\n"


def test_drift_that_was_undone_stops_nothing(world):
    world.public.commit({"oops": "x\n"})
    world.public.commit({"oops": None})
    world.internal.commit({"a": "a\n"})
    assert len(world.mirror.export().commits) == 1


@pytest.mark.parametrize("files", [{"smuggled": "x\n"}, {"a": None}])
def test_a_copied_trailer_is_no_proof(world, files):
    first = world.public.show("%B")
    world.internal.commit({"a": "a\n"})
    world.mirror.export()
    picked = world.public.commit(files, world.public.show("%B") if "smuggled" in files else first)
    assert picked in str(world.refused(Refusal.DRIFT, world.open("cold").export))


def test_a_trailer_that_names_an_unexported_commit_skips_nothing(world):
    waiting = world.internal.commit({"a": "a\n"})
    world.public.commit({".github/ci": "ci\n"}, f"CI\n\nGitOrigin-RevId: {waiting}")
    world.mirror.export()
    assert "a" in world.public.files()


def test_absorb_brings_drift_in_and_no_export_undoes_it(world):
    pull = world.pull(1, {"p": "p\n"})
    world.internal.commit({"lib/core.py": CORE.replace("= 1\n", "= 100\n")}, "Internal work")
    world.public.commit(
        {"src/core.py": PUBLIC_CORE + "widgets.fix()\n"}, "Hot fix", author="S <s@corp.example>"
    )
    direct = world.public.tip()
    world.mirror.import_pull(pull)
    assert world.mirror.absorb().files == ("src/core.py",)
    assert world.mirror.absorb().state == ImportState.ALREADY_DONE
    assert world.internal.files()["lib/core.py"] == CORE.replace("= 1\n", "= 100\n") + "corp.widgets.fix()\n"
    world.internal.commit({"later": "later\n"})
    world.open("cold").export()
    for commit in world.public.git("rev-list", "--first-parent", f"{direct}..main").split():
        assert "widgets.fix()" in world.public.files(commit)["src/core.py"]
    assert world.mirror.stage(1, pull.commit) == Stage.LANDED
    assert world.mirror.verify().differences == ()


def test_drift_after_an_absorb_is_new_drift(world):
    world.public.commit({"one": "1\n"})
    world.mirror.absorb()
    assert world.mirror.export().commits == ()
    second = world.public.commit({"one": "2\n"})
    assert second in str(world.refused(Refusal.DRIFT, world.mirror.export))
    world.mirror.absorb()
    world.land(world.pull(1, {"one": "3\n"}))
    assert world.internal.files()["one"] == world.public.files()["one"] == "3\n"


def test_drift_that_conflicts_is_settled_by_choosing_a_side(world):
    pull = world.pull(1, {"p": "p\n"})
    world.mirror.import_pull(pull)
    world.public.commit({"README.md": "Public\n"})
    world.internal.commit({"README.md": "Internal\n"})
    assert "adopt" in str(world.refused(Refusal.CONFLICT, world.mirror.absorb))
    world.mirror.adopt("internal")
    assert world.public.files()["README.md"] == "Internal\n"
    assert world.mirror.stage(1, pull.commit) == Stage.LANDED


def test_a_rewritten_public_branch_comes_back_through_adopt(world):
    world.internal.commit({"regret": "regret\n", "kept": "kept\n"})
    world.mirror.export()
    files = {path: text for path, text in world.public.files().items() if path != "regret"}
    rewritten = world.public.commit(files, world.public.show("%B"), ref="refs/heads/clean")
    world.public.git("update-ref", "refs/heads/main", rewritten)
    world.refused(Refusal.NOT_STARTED, world.mirror.export)
    error = world.refused(Refusal.UNDECIDED, world.mirror.adopt, "public")
    assert error.differences == (Difference("regret", "only_internal"),)
    world.mirror.adopt("public", take_public=["regret"])
    assert world.public.tip("main^") == rewritten
    assert "regret" not in world.internal.files()
    assert world.land(world.pull(1, {"a": "a\n"})).landed


def test_a_rewritten_internal_branch_comes_back_through_adopt(world):
    world.internal.commit({"a": "a\n"})
    world.mirror.export()
    world.internal.commit({"b": "b\n"}, on="main^")
    world.refused(Refusal.REWRITTEN, world.mirror.export)
    world.mirror.adopt("internal")
    assert world.public.files().keys() == {"README.md", "src/core.py", "b"}


@pytest.fixture
def by_hand(empty):
    """Two repositories with unrelated histories, which people have kept roughly in step."""
    empty.internal.commit(FILES | {"inside": "i\n", "run": "r\n"}, "Secret history at corp.example")
    public = {"src/core.py": PUBLIC_CORE + "fix = 1\n", "README.md": "Widgets\n", "outside": "o\n"}
    empty.public.commit(public | {"run": ("100755", "r\n"), ".github/ci": "ci\n"})
    return empty


DIFFERENCES = (
    Difference("inside", "only_internal"),
    Difference("outside", "only_public"),
    Difference("run", "mode"),
    Difference("src/core.py", "content"),
)


def test_verify_and_adopt_list_the_files_that_differ(by_hand):
    assert by_hand.mirror.verify().differences == DIFFERENCES
    assert by_hand.refused(Refusal.UNDECIDED, by_hand.mirror.adopt).differences == DIFFERENCES
    error = by_hand.refused(Refusal.UNDECIDED, by_hand.mirror.adopt, take_public=["*side"])
    assert error.differences == DIFFERENCES[2:]


def test_adopt_rewrites_nothing_and_older_pull_requests_still_land(by_hand):
    world, before = by_hand, (by_hand.public.tip(), by_hand.internal.tip())
    pull = world.pull(1, {"README.md": "Better\n"})
    world.mirror.adopt("public", take_internal=["inside"])
    assert (world.public.tip("main^"), world.internal.tip("main^")) == before
    assert world.internal.files()["lib/core.py"] == CORE + "fix = 1\n"
    assert world.public.files().keys() >= {"inside", "outside", ".github/ci"}
    assert "corp" not in world.public.everything()
    assert world.mirror.adopt().public_commit is None
    assert world.land(pull).landed[0].merged
    assert world.mirror.verify().differences == ()


def test_adopt_checks_for_leaks_before_touching_either_side(by_hand):
    by_hand.internal.commit({"inside": "corp.example\n"})
    by_hand.refused(Refusal.LEAK, by_hand.mirror.adopt, "public", take_internal=["inside"])


def test_sides_that_agree_are_adopted_without_a_choice(empty):
    internal = empty.internal.commit({"a": "a\n"})
    empty.public.commit({"a": "a\n"}, "Old export\n\nPiperOrigin-RevId: 704525661")
    assert empty.mirror.adopt().public_commit == empty.public.tip()
    assert empty.internal.tip() == internal


def test_a_copy_of_an_older_copybara_export_is_drift(empty):
    messages = []
    for text in ("one\n", "two\n"):
        messages.append(f"Export\n\nGitOrigin-RevId: {empty.internal.commit({'a': text})}")
        empty.public.commit({"a": text}, messages[-1])
    picked = empty.public.commit({"a": "one\n"}, messages[0])
    assert picked in str(empty.refused(Refusal.DRIFT, empty.mirror.export))


def test_copybaras_trailers_are_taken_over_with_its_import_in_flight(empty):
    origin = empty.internal.commit(FILES)
    empty.public.commit(
        {"README.md": "Widgets\n", "src/core.py": PUBLIC_CORE}, f"Old\n\nGitOrigin-RevId: {origin}"
    )
    pull = empty.pull(3, {"a": "a\n"})
    line = f"COPYBARA_INTEGRATE_REVIEW=https://github.com/acme/widgets/pull/3 from outsider:fix {pull.commit}"
    empty.internal.commit({"a": "a\n"}, f"Add a\n\n{line}")
    assert empty.mirror.export().landed[0].head == empty.public.tip("main^2")
    assert "COPYBARA" not in empty.public.show("%B")
