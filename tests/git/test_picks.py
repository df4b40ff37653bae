"""Finding what a pull request landed, and whether applying it elsewhere is exact."""

from contextlib import closing

import pytest

from bot.git import Repository
from bot.git.merges import NotMergeable
from bot.git.objects import GitPerson, GitSignature, Objects
from bot.git.picks import apply, find_span

TEXT = "".join(f"line {number}\n" for number in range(20))
EDITED = TEXT.replace("line 1\n", "one\n")
ANN = GitSignature(GitPerson("Ann", "ann@example.com"), "1 +0000")


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    with closing(Objects(Repository.create(tmp_path_factory.mktemp("picks") / "repo.git"))) as made:
        yield made


def commit(objects, files, *parents, message="Change"):
    blobs = {name: bytes.fromhex(objects.write("blob", files[name].encode())) for name in sorted(files)}
    tree = objects.write("tree", b"".join(f"100644 {name}\0".encode() + id for name, id in blobs.items()))
    made = objects.write_commit(tree, parents, ANN, ANN, message)
    objects.flush()
    return made.id


def test_each_kind_of_landing_is_found_whole_and_nothing_before_it(objects):
    root = commit(objects, {"a": ""}, message="Root")
    first = commit(objects, {"a": "", "b": ""}, root, message="First")
    head = commit(objects, {"a": "", "b": "", "c": ""}, first, message="Second")
    tip, both = commit(objects, {"a": "x"}, root, message="Other"), {"a": "x", "b": "", "c": ""}
    picked = commit(objects, {"a": "x", "b": ""}, tip, message="First")
    landings = {
        commit(objects, both, tip, head, message="Merge"): (tip, True, True),
        commit(objects, both, tip, message="Squash"): (tip, False, True),
        commit(objects, both, picked, message="Second"): (tip, False, True),
        head: (root, False, True),
        commit(objects, both | {"c": "edited in review"}, tip, head, message="Merge"): (tip, True, False),
    }
    for landed, expected in landings.items():
        span = find_span(objects, head, landed, [first, head])
        assert (span.before, span.is_merge, span.as_shown) == expected
        assert [one.id for one in span.commits] == [first, head]
    updated = commit(objects, both, head, tip, message="Merge the base")
    assert find_span(objects, updated, updated, [first, head, updated]).before == tip
    assert find_span(objects, head, head, listed=()) is None


@pytest.mark.parametrize(
    ("onto", "paths", "exact"),
    [
        ({"a": TEXT, "other": ""}, ("a", "b"), True),
        ({"a": TEXT + "more\n"}, ("a", "b"), True),
        ({"renamed": TEXT}, ("b", "renamed"), False),
        ({"a": TEXT, "b": "new"}, ("a",), False),
        ({"a": EDITED, "b": "new"}, (), False),
    ],
)
def test_a_change_is_exact_only_if_all_of_it_applies_where_it_was(objects, onto, paths, exact):
    old = commit(objects, {"a": TEXT})
    new = commit(objects, {"a": EDITED, "b": "new"}, old)
    assert apply(objects.repository, old, new, commit(objects, onto))[1:] == (paths, exact)


def test_a_conflict_names_its_files(objects):
    old, new, onto = (commit(objects, {"a": text}) for text in ("old", "new", "other"))
    with pytest.raises(NotMergeable) as conflict:
        apply(objects.repository, old, new, onto)
    assert conflict.value.paths == ("a",)
