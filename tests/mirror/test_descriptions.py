"""A message goes out only with its change, and the authors and words of a change that does are kept."""

import pytest

from tests.mirror.world import ENGINEER, SETTINGS

ALICE, BOB = "Alice <alice@company.test>", "Bob <bob@company.test>"
HOST = "host = 'db.corp.example'\n"
HIDDEN = f"# BEGIN-INTERNAL\n{HOST}# END-INTERNAL\n"
MARKED = "Price zeus\n\nBEGIN_PUBLIC\nRaise the limit\nEND_PUBLIC\n"
PENDING = "refs/heads/public/7"


def words(world, revision="main"):
    return world.public.show("%B", revision).partition("Pullwright-")[0].strip()


@pytest.mark.parametrize(
    ("private", "message", "settings", "public"),
    [
        ("/other/x", "Price zeus", {}, "Internal change"),
        ("/third_party/widgets2/x", "Price zeus at corp.example", {}, "Internal change"),
        ("corp/x", "Price zeus\n\nBEGIN-INTERNAL", {}, "Internal change"),
        ("/other/x", MARKED, {}, "Raise the limit"),
        ("b", MARKED, {}, "Raise the limit"),
        ("b", "Explain BEGIN_PUBLIC and END_PUBLIC", {}, "Explain BEGIN_PUBLIC and END_PUBLIC"),
        ("/other/x", f"BEGIN-INTERNAL\n{MARKED}END-INTERNAL", {}, "Internal change"),
        ("/other/x", "zeus [[Raise it]]", {"only": {"begin": "[[", "end": "]]"}}, "Raise it"),
        ("/other/x", "Raise both", {"mixed": "whole"}, "Raise both"),
        ("/other/x", f"zeus\n\nCo-authored-by: {BOB}", {}, f"Internal change\n\nCo-authored-by: {BOB}"),
    ],
)
def test_a_commit_that_also_changes_private_files_sends_only_marked_words(
    world, private, message, settings, public
):
    world.configure(messages=settings)
    world.internal.commit({"a": "a\n", private: "x\n"}, message)
    world.mirror.export()
    assert (words(world), world.public.show("%an <%ae>")) == (public, ENGINEER)


def test_an_import_that_reviewers_made_mixed_goes_out_in_the_pull_requests_words(world):
    world.configure(import_to="review")
    branch = world.mirror.import_pull(world.pull(1, {"a": "a\n"}, "Add a")).review_branch
    world.internal.commit(
        {"a": "a\n", "/other/x": "x\n"}, f"Adapt zeus\n\n{world.internal.show('%B', branch)}"
    )
    assert world.mirror.export().landed
    assert words(world) == f"Merge pull request #1 from outsider:fix\n\nAdd a\n\nCo-authored-by: {ENGINEER}"


@pytest.mark.parametrize(
    ("leak", "mend"),
    [
        ({"a": f"one\n\n{HOST}"}, {"a": f"one\ntwo\n\n{HIDDEN}"}),
        ({"a": HOST}, {"a": "host = 'localhost'\ntwo\n"}),
        ({"key": HOST, "b": "b\n"}, {"key": None, "c": "c\n"}),
        ({"key": "# BEGIN-INTERNAL\n", "b": "b\n"}, {"key": HIDDEN, "c": "c\n"}),
        ({"corp.example": "x\n"}, {"corp.example": None, "renamed": "y\n"}),
    ],
)
def test_a_fold_says_nothing_of_a_withheld_change_or_its_mending(empty, leak, mend):
    world = empty.start({"a": "one\n"})
    world.internal.commit(leak, "Point at zeus")
    world.internal.commit({"a": (leak.get("a") or "one\n") + "two\n"}, "Add two")
    world.internal.commit(mend, "Hide zeus")
    world.mirror.export()
    assert world.public.subjects()[1:] == ["Add two"]
    assert "zeus" not in world.public.everything()


@pytest.mark.parametrize("cache", ["cache", "cold"])
def test_opening_a_file_in_a_public_folder_sends_no_message_about_it(world, cache):
    world.configure(internal_only=["corp/**", "plan"])
    world.internal.commit({"a": "a\n"}, "Add a")
    world.internal.commit({"plan": "plan\n"}, "Plan zeus")
    world.internal.commit({"plan": "plans\n", "a": "b\n"}, "Both, for zeus")
    world.internal.commit({"plan": "later\n"}, "More zeus")
    world.mirror.export()
    world.internal.commit({"README.md": "Better\n"}, "Improve the README")
    world.configure()
    world.open(cache).export()
    assert (world.public.files()["plan"], words(world)) == ("later\n", "Improve the README")
    assert "zeus" not in world.public.everything()


def test_settings_that_came_and_went_between_two_public_commits_still_count(world):
    world.configure(internal_only=["corp/**", "plan"])
    for text in ("zeus\n", "clean\n"):
        world.internal.commit({"plan": text}, "Plan zeus")
        world.mirror.export()
    world.configure()
    world.mirror.export()
    assert (world.public.files()["plan"], words(world)) == ("clean\n", "Apply new mirror settings")
    assert "zeus" not in world.public.everything()


def test_dropping_a_strip_sends_no_message_about_a_new_block(empty):
    empty.configure(transforms=[{"strip": {"begin": "strip_begin", "end": "strip_end"}}])
    empty.start({"a": "a\n"})
    empty.internal.commit({"a": "a\n# strip_begin\nx = 1\n# strip_end\n"}, "For zeus")
    empty.configure(transforms=SETTINGS["transforms"])
    empty.open("cold").export()
    assert words(empty) == "Apply new mirror settings"


@pytest.mark.parametrize(
    ("message", "start"),
    [
        ("Merge branch 'zeus'", ""),
        ("Merge pull request #7 from corp/zeus\n\nFix a", ""),
        ("Merge pull request #7 from corp/zeus\n\nTwo fixes", "Two fixes\n\n"),
    ],
)
def test_a_merge_keeps_the_authors_and_words_of_what_goes_out(world, message, start):
    def commit(files, text, author):
        world.internal.commit(files, text, ref="refs/heads/zeus", author=author)

    world.internal.git("branch", "zeus", "main")
    commit({"trial": "trial\n"}, "Try zeus", "Carol <zeus@company.test>")
    commit({"a": "a\n"}, "Fix a\n\nIt overflowed.", ALICE)
    commit({"trial": None}, "Drop zeus", ALICE)
    commit({"b": "b\n"}, "Fix b", BOB)
    world.internal.commit({"a": "a\n", "b": "b\n"}, message, merge="zeus")
    world.mirror.export()
    assert world.public.show("%an <%ae>") == ALICE
    assert words(world) == f"{start}Fix a\n\nIt overflowed.\n\nFix b\n\nCo-authored-by: {BOB}"
    assert "zeus" not in world.public.everything()


@pytest.mark.parametrize(
    "first", [{"a": HOST}, {"a": "# BEGIN-INTERNAL\n"}, {"a": HIDDEN, "/other/x": "x\n"}], ids=str
)
def test_a_pending_change_is_described_by_a_commit_that_is_public(world, first):
    world.configure(export_pending="refs/heads/public/*")
    world.internal.commit(first, "Point at zeus", ref=PENDING, on="main")
    world.internal.commit({"a": HIDDEN}, "Hide zeus", ref=PENDING)
    world.internal.commit({"b": "b\n"}, "Add b", ref=PENDING)
    assert world.mirror.sync_pending()[0].title == "Add b"
    assert "zeus" not in world.public.everything()
