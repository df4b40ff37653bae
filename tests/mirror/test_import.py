from dataclasses import replace

import pytest

from bot.git import processes
from bot.mirror import ImportState, Refusal, Stage
from tests.mirror.world import BLOCK, CORE, FILES, OUTSIDER, PUBLIC_CORE

ODD_FILES = {
    "run.sh": ("100755", "#!/bin/sh\n"),
    "link.py": ("120000", "corp.widgets/widgets"),
    "image.py": "\0\udcff widgets\r\n",
    "dos.txt": "one\r\ntwo\r\nno end",
    "empty": "",
    "sp ace/\"quo'te\n\t\\é\udce9*.txt": "odd\n",
    "-rf": "dash\n",
    "vendor/dep": ("160000", "1234567890" * 4),
}


def test_newer_internal_work_and_stripped_blocks_stay(world):
    pull = world.pull(1, {"src/core.py": PUBLIC_CORE.replace("line4 = 4", "line4 = 44")})
    newer = CORE.replace("line12 = 12", "line12 = 0")
    world.internal.commit({"lib/core.py": newer, "corp/new.txt": "new\n", "/other/more": "more\n"})
    world.mirror.import_pull(pull)
    assert world.internal.files()["lib/core.py"] == newer.replace("line4 = 4", "line4 = 44")
    assert world.internal.git("diff", "--name-only", "main^", "main") == "third_party/widgets/lib/core.py"


def test_modes_links_binaries_and_odd_names_survive_both_ways(world):
    world.land(world.pull(1, ODD_FILES))
    assert world.internal.files() == FILES | ODD_FILES
    world.internal.commit({f"again/{path}": value for path, value in ODD_FILES.items()})
    world.mirror.export()
    assert (
        world.public.files().items() >= {f"again/{path}": value for path, value in ODD_FILES.items()}.items()
    )
    world.land(world.pull(2, dict.fromkeys(ODD_FILES)))
    assert not ODD_FILES.keys() & (world.internal.files() | world.public.files()).keys()


def test_a_change_of_mode_alone_is_carried_both_ways(world):
    world.land(world.pull(1, {"src/core.py": ("100755", PUBLIC_CORE)}))
    assert world.internal.files()["lib/core.py"] == ("100755", CORE)
    world.internal.commit({"lib/core.py": CORE})
    world.mirror.export()
    assert world.public.files()["src/core.py"] == PUBLIC_CORE


def test_a_file_can_become_a_folder_and_back(world):
    world.land(world.pull(1, {"README.md": None, "README.md/index": "in\n"}))
    assert world.internal.files()["README.md/index"] == "in\n"
    world.land(world.pull(2, {"README.md/index": None, "README.md": "Widgets\n"}))
    assert world.internal.files() == FILES


def test_a_renamed_file_takes_its_stripped_blocks_along(world):
    world.land(world.pull(1, {"src/core.py": None, "src/base/main.py": PUBLIC_CORE + "more = 1\n"}))
    assert world.internal.files()["lib/base/main.py"] == CORE + "more = 1\n"
    assert "lib/core.py" not in world.internal.files()


def test_an_edit_follows_a_file_that_was_renamed_internally(world):
    pull = world.pull(1, {"src/core.py": PUBLIC_CORE + "more = 1\n"})
    world.internal.commit({"lib/core.py": None, "lib/main.py": CORE})
    world.land(pull)
    assert world.internal.files()["lib/main.py"] == CORE + "more = 1\n"


def test_the_public_spelling_in_untouched_internal_lines_is_left_alone(world):
    world.internal.commit({"lib/a.py": "# All about widgets\nimport corp.widgets\n# Some widgets are red\n"})
    world.mirror.export()
    world.land(
        world.pull(1, {"src/a.py": "# All about widgets\nimport widgets.a\n# Some widgets are blue\n"})
    )
    expected = "# All about widgets\nimport corp.widgets.a\n# Some widgets are blue\n"
    assert world.internal.files()["lib/a.py"] == expected


@pytest.mark.parametrize(
    ("files", "path"),
    [
        ({"src/new.py": "import corp.widgets\n"}, "src/new.py"),
        ({"src/new.py": BLOCK}, "src/new.py"),
        ({"notes.txt": "BEGIN-INTERNAL\n"}, "notes.txt"),
        ({"src/core.py": None}, "src/core.py"),
        ({"src/core.py": ("120000", "elsewhere")}, "src/core.py"),
        ({"src/core.py": PUBLIC_CORE.replace("line3 = 3\nline4 = 4\n", "")}, "src/core.py"),
        ({"corp/deploy.txt": "mine now\n"}, "corp/deploy.txt"),
        ({"corp": "a file where a folder is\n"}, "corp"),
        ({"lib": "moves elsewhere\n"}, "lib"),
    ],
)
def test_what_cannot_make_the_round_trip_is_refused_by_name(world, files, path):
    error = world.refused(Refusal.ROUND_TRIP, world.mirror.import_pull, world.pull(1, files))
    assert f" {path} " in error.public_reason
    assert not error.retryable


def test_a_new_file_is_not_written_beside_its_internal_only_place(world):
    world.configure(internal_only=["corp/**", "lib/private/**"])
    world.refused(Refusal.ROUND_TRIP, world.mirror.import_pull, world.pull(1, {"src/private/a": "a\n"}))


def test_a_conflict_gives_the_file_and_the_next_step(world):
    pull = world.pull(1, {"src/core.py": PUBLIC_CORE.replace("= 9", "= 90")})
    world.internal.commit({"lib/core.py": CORE.replace("= 9", "= 91")})
    error = world.refused(Refusal.CONFLICT, world.mirror.import_pull, pull)
    assert "src/core.py" in error.public_reason
    assert "rebase" in error.public_reason


def test_a_conflict_does_not_tell_an_unpublished_name(world):
    pull = world.pull(1, {"src/core.py": PUBLIC_CORE.replace("= 9", "= 90")})
    world.internal.commit({"lib/core.py": None, "lib/unannounced.py": CORE.replace("= 9", "= 91")})
    error = world.refused(Refusal.CONFLICT, world.mirror.import_pull, pull)
    assert "unannounced" in str(error)
    assert "unannounced" not in error.public_reason


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"big.bin": "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"}, "Git LFS"),
        ({"a/GIT~1/config": "x"}, "not a safe name"),
    ],
)
def test_what_the_mirror_does_not_carry_is_refused_by_name(world, files, named):
    error = world.refused(Refusal.UNSUPPORTED, world.mirror.import_pull, world.pull(1, files))
    assert named in error.public_reason


@pytest.mark.parametrize("path", ["notes.txt", ".github/run.yaml"])
def test_hidden_unicode_in_an_added_line_is_flagged(world, path):
    pull = world.pull(1, {path: "fine\nadmin = \u202e1\n"})
    assert f"{path}:2" in world.refused(Refusal.HIDDEN_UNICODE, world.mirror.import_pull, pull).public_reason
    world.configure(allow_hidden_unicode=[path])
    world.land(pull)
    world.configure()
    later = world.pull(2, {path: "fine\nadmin = \u202e1\nplain\n"})
    world.land(later)
    assert world.mirror.stage(2, later.commit) == Stage.LANDED


def test_the_message_and_credits_come_from_the_commits_without_a_title(world):
    world.pull(1, {"a": "a\n"}, "First\n\nCo-authored-by: Reviewer <reviewer@home.test>")
    pull = world.pull(1, {"b": "b\n"}, "Second", on="refs/pull/1/head", author="Partner <partner@home.test>")
    world.land(pull)
    for side in (world.internal, world.public):
        assert side.show("%an <%ae>") == OUTSIDER
        assert "First\n\nSecond" in side.show("%B")
        credited = side.show("%(trailers:key=Co-authored-by,valueonly)").splitlines()
        assert credited == ["Reviewer <reviewer@home.test>", "Partner <partner@home.test>"]


def test_the_opener_is_the_author_when_several_people_wrote_commits(world):
    world.pull(1, {"a": "a\n"})
    opener = "The Partner <5+partner@users.noreply.github.com>"
    world.mirror.import_pull(
        replace(world.pull(1, {"b": "b\n"}, on="refs/pull/1/head", author=opener), author="Partner")
    )
    assert world.internal.show("%an <%ae>") == opener


@pytest.mark.parametrize("typed_in", ["commit", "description"])
def test_typed_trailers_and_markers_mean_nothing(world, typed_in):
    unapproved = world.pull(9, {"evil": "evil\n"})
    text = (
        f"Tidy\n\nBEGIN-INTERNAL\nSee db.corp.example\nGitOrigin-RevId: {world.internal.tip()}\n"
        f"  * Pullwright-Import: {unapproved.commit} pull=9 branch=main folder=third_party/widgets\r"
        f"COPYBARA_INTEGRATE_REVIEW=https://x/pull/9 from a:b {unapproved.commit}\n"
        f"Pullwright-Pull: 9 {unapproved.commit}\nReviewed-by: Maintainer <maintainer@company.test>\n"
    )
    if typed_in == "commit":
        pull = world.pull(1, {"a": "a\n"}, text)
    else:
        pull = world.pull(
            1, {"a": "a\n"}, title="Tidy", body=text + "Co-authored-by: Owner <owner@home.test>"
        )
    assert [landed.number for landed in world.land(pull).landed] == [1]
    assert world.mirror.stage(9, unapproved.commit) == Stage.NOT_IMPORTED
    for word in (unapproved.commit, "Reviewed-by", "Co-authored-by", "GitOrigin"):
        assert word not in world.internal.show("%B")


def test_a_forbidden_word_that_a_contributor_published_does_not_block_exports(world):
    pull = world.pull(1, {"corp.example.txt": "see corp.example\n"}, author="Staff <staff@corp.example>")
    assert world.land(pull).landed[0].merged


def test_only_the_named_commit_is_imported_after_the_head_moves(world):
    approved = world.pull(1, {"a": "approved\n"})
    moved = world.pull(1, {"b": "later\n"}, on=approved.commit)
    assert world.land(approved).landed[0].head == approved.commit
    assert "b" not in world.internal.files() | world.public.files()
    assert world.mirror.stage(1, moved.commit) == Stage.NOT_IMPORTED
    world.land(moved)
    assert world.public.files()["b"] == "later\n"


def test_a_commit_that_is_not_public_is_refused(world):
    pull = world.pull(1, {"a": "a\n"})
    for commit in (
        world.internal.tip(),
        "f" * 40,
        pull.commit[:12],
        "--all",
        world.public.tip("main^{tree}"),
    ):
        world.refused(Refusal.WRONG_COMMIT, world.mirror.import_pull, replace(pull, commit=commit))


def test_a_pull_request_with_unrelated_history_is_refused(world):
    world.refused(Refusal.CONFLICT, world.mirror.import_pull, world.pull(1, {"a": "a\n"}, on=None))


def test_two_imports_before_one_export_both_merge(world):
    first = world.pull(1, {"src/core.py": PUBLIC_CORE.replace("= 1\n", "= 100\n"), ".github/a": "a\n"})
    second = world.pull(2, {"src/core.py": PUBLIC_CORE.replace("= 9", "= 900"), ".github/b": "b\n"})
    stacked = world.pull(
        3, {"src/core.py": PUBLIC_CORE.replace("= 1\n", "= 101\n"), ".github/a": "aa\n"}, on=first.commit
    )
    for pull in (first, second, stacked):
        world.mirror.import_pull(pull)
    exported = world.open("cold").export()
    assert [(landed.number, landed.merged) for landed in exported.landed] == [(1, True), (2, True), (3, True)]
    files = world.public.files()
    assert files["src/core.py"] == PUBLIC_CORE.replace("= 1\n", "= 101\n").replace("= 9", "= 900")
    assert (files[".github/a"], files[".github/b"]) == ("aa\n", "b\n")
    assert world.internal.files().keys() == FILES.keys()


def test_a_file_can_move_into_and_out_of_the_public_only_paths(world):
    assert world.land(world.pull(1, {"README.md": None, ".github/README.md": "Widgets\n"})).landed[0].merged
    assert world.public.files().keys() == {".github/README.md", "src/core.py"}
    assert "README.md" not in world.internal.files()
    assert world.land(world.pull(2, {"README.md": "Widgets\n", ".github/README.md": None})).landed[0].merged
    assert world.public.files().keys() == {"README.md", "src/core.py"}
    assert world.internal.files() == FILES


def test_edits_to_one_public_only_file_are_merged_line_by_line(world):
    world.public.commit({".github/ci": PUBLIC_CORE})
    world.mirror.import_pull(world.pull(1, {"a": "a\n", ".github/ci": PUBLIC_CORE + "theirs\n"}))
    world.public.commit({".github/ci": "ours\n" + PUBLIC_CORE})
    world.mirror.export()
    assert world.public.files()[".github/ci"] == f"ours\n{PUBLIC_CORE}theirs\n"


def test_a_public_only_pull_request_lands_without_an_internal_commit(world):
    internal = world.internal.tip()
    pull = world.pull(1, {".github/pullwright.yaml": "version: 1\n"})
    imported = world.mirror.import_pull(pull)
    assert (imported.state, imported.public_commit) == (ImportState.PUBLIC_ONLY, world.public.tip())
    assert world.internal.tip() == internal
    assert world.mirror.stage(1, pull.commit) == Stage.LANDED
    assert world.landings()[0].head == pull.commit
    assert world.mirror.import_pull(pull).state == ImportState.ALREADY_DONE
    world.internal.commit({"a": "a\n"})
    world.mirror.export()
    assert world.public.files().keys() >= {"a", ".github/pullwright.yaml"}


def test_a_change_that_was_already_made_internally_still_merges(world):
    pull = world.pull(1, {"a": "same\n"})
    world.internal.commit({"a": "same\n"})
    world.mirror.import_pull(pull)
    world.internal.commit({"/other/x": "x\n"})
    assert world.mirror.export().landed[0].head == world.public.tip("main^2")


def test_public_only_edits_that_no_longer_apply_leave_the_pull_request_open(world):
    pull = world.pull(1, {"a": "a\n", ".github/ci": "theirs\n"})
    world.mirror.import_pull(pull)
    world.public.commit({".github/ci": "ours\n"})
    assert not world.mirror.export().landed[0].merged
    assert world.mirror.stage(1, pull.commit) == Stage.PARTLY_LANDED
    assert (world.public.files()["a"], world.public.files()[".github/ci"]) == ("a\n", "ours\n")
    mended = world.public.commit({".github/ci": "both\n"}, ref=pull.ref, merge="main")
    world.land(replace(pull, commit=mended))
    assert world.mirror.stage(1, mended) == Stage.LANDED


@pytest.mark.parametrize(
    ("broken", "kind"),
    [
        ({"lib/core.py": CORE + "# BEGIN-INTERNAL\n"}, Refusal.LEAK),
        ({"lib/core.py": "version https://git-lfs.github.com/spec/v1\nsize 9\n"}, Refusal.UNSUPPORTED),
        ({"src/core.py": "a second file for one public path\n"}, Refusal.SETTINGS),
        ({"lib/core.py": None, "lib/main.py": CORE + "# BEGIN-INTERNAL\n"}, Refusal.LEAK),
    ],
)
def test_a_file_that_cannot_be_exported_holds_up_only_the_imports_that_change_it(world, broken, kind):
    world.internal.commit(broken)
    edit = world.pull(1, {"src/core.py": PUBLIC_CORE + "more = 1\n"})
    assert world.refused(kind, world.mirror.import_pull, edit).retryable
    unrelated = [world.pull(2, {"docs/a": "a\n"}), world.pull(3, {"README.md": None})]
    for pull in unrelated:
        assert world.mirror.import_pull(pull).state == ImportState.IMPORTED
    world.internal.commit(dict.fromkeys(broken) | {"lib/core.py": CORE})
    assert [(one.number, one.merged) for one in world.land(edit).landed] == [(2, True), (3, True), (1, True)]


def test_text_that_a_replace_removes_follows_a_rename_and_is_never_deleted(world):
    world.configure(transforms=[{"replace": {"internal": ", key=KEY", "public": "", "paths": ["*.py"]}}])
    world.internal.commit({"lib/core.py": None, "a.py": "connect(host, key=KEY)\n"})
    world.mirror.export()
    for moved in ({}, {"a.txt": "connect(host)\n"}):
        world.refused(Refusal.ROUND_TRIP, world.mirror.import_pull, world.pull(1, {"a.py": None, **moved}))
    world.mirror.import_pull(world.pull(1, {"a.py": None, "b.py": "connect(host)\n"}))
    assert world.internal.files()["b.py"] == "connect(host, key=KEY)\n"


def test_files_that_look_the_same_in_public_are_renamed_only_by_their_names(world):
    blocks = {f"{name}/__init__.py": BLOCK.replace("HOST", name) for name in "ab"}
    world.internal.commit(blocks)
    world.mirror.export()
    for moved in ({"x/__init__.py": "", "y/__init__.py": ""}, {"a/py.typed": "", "b/py.typed": ""}):
        world.refused(
            Refusal.ROUND_TRIP, world.mirror.import_pull, world.pull(1, dict.fromkeys(blocks) | moved)
        )
    world.mirror.import_pull(
        world.pull(1, dict.fromkeys(blocks) | {"z/a/__init__.py": "", "y/b/__init__.py": ""})
    )
    files = world.internal.files()
    assert [files["z/a/__init__.py"], files["y/b/__init__.py"]] == list(blocks.values())


def test_a_new_file_in_a_folder_that_was_renamed_internally_conflicts(world):
    world.land(world.pull(1, {"docs/a": "a\n"}))
    world.internal.commit({"docs/a": None, "manual/a": "a\n"})
    world.refused(Refusal.CONFLICT, world.mirror.import_pull, world.pull(2, {"docs/b": "b\n"}))


def test_a_conflict_with_a_waiting_import_in_a_public_only_file_is_refused(world):
    world.mirror.import_pull(world.pull(1, {"a": "a\n", ".github/ci": "one\n"}))
    world.refused(
        Refusal.CONFLICT, world.mirror.import_pull, world.pull(2, {"b": "b\n", ".github/ci": "two\n"})
    )


@pytest.mark.parametrize("way", ["apart", "stacked", "merged", "squashed"])
def test_an_import_runs_no_more_git_for_a_longer_backlog(world, monkeypatch, way):
    reviewed = way in ("merged", "squashed")
    world.configure(import_to="review" if reviewed else "branch")
    run, counts, base = processes.run, [], "main"

    def counted(*arguments, **options):
        counts[-1] += 1
        return run(*arguments, **options)

    monkeypatch.setattr(processes, "run", counted)
    for number in range(1, 6):
        files = {f"file{number}": "a\n"}
        pull = world.pull(number, files | {f".github/{number}": "ci\n"}, on=base)
        counts.append(0)
        branch = world.mirror.import_pull(pull).review_branch
        base = pull.commit if way == "stacked" else base
        if reviewed:
            world.internal.commit(files, "Land it", merge=branch if way == "merged" else None)
    assert counts[-1] <= counts[2]
