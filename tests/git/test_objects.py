import pytest

from bot.git import GitError, Repository
from bot.git import objects as objects_module
from bot.git.objects import EMPTY_TREE, GitPerson, GitSignature, Objects, TooLarge
from bot.git.trees import Change, PathClash, TreeEntry, Trees


@pytest.fixture
def objects(tmp_path):
    store = Objects(Repository.create(tmp_path / "store.git"))
    yield store
    store.close()


def blob(objects, text):
    return TreeEntry("100644", objects.write("blob", text.encode()))


@pytest.mark.parametrize("count", [3, 150])
def test_git_accepts_what_is_written_loose_or_packed(objects, count):
    assert objects.find("1" * 40) is None
    files = {f"d{n % 7}/f{n}": blob(objects, "x" * n * 31) for n in range(count)}
    # Git sorts a folder as if its name ended in a slash.
    files |= dict.fromkeys(["a.b", "a/b", "a0", "\udcff", "é"], blob(objects, ""))
    tree = Trees(objects).edit(EMPTY_TREE, files)
    author = GitSignature(GitPerson("Odd <name>\n", "odd@home.test"), "5 +0130")
    commit = objects.write_commit(tree, (), author, author, "Subject\0\n\nBody")
    objects.flush()
    objects.repository.run("fsck", "--strict", commit.id)
    assert objects.commit(commit.id) == commit
    assert objects.repository.line("log", "--format=%an|%s", commit.id) == "Odd name|Subject"
    assert {change.path: change.new for change in Trees(objects).diff(EMPTY_TREE, tree)} == files


def test_a_diff_opens_only_the_folders_that_differ(objects):
    trees, one, two = Trees(objects), blob(objects, "1"), blob(objects, "2")
    old = trees.edit(EMPTY_TREE, {"absent": TreeEntry("40000", "1" * 40), "x/y": one})
    new = trees.edit(old, {"x/y": None, "x": two})
    assert list(trees.diff(old, new)) == [Change("x", None, two), Change("x/y", one, None)]


@pytest.mark.parametrize("path", ["x", "x/y/z"])
def test_a_file_and_a_folder_cannot_share_a_name(objects, path):
    trees, entry = Trees(objects), blob(objects, "1")
    with pytest.raises(PathClash):
        trees.edit(trees.edit(EMPTY_TREE, {"x/y": entry}), {path: entry})


def test_a_message_in_another_encoding_is_read_as_text(objects):
    who = b"Caf\xe9 <cafe@home.test> 1 +0000"
    raw = b"tree %s\nauthor %s\ncommitter %s\nencoding ISO-8859-1\n\nd\xe9j\xe0\n" % (
        EMPTY_TREE.encode(),
        who,
        who,
    )
    commit = objects.commit(objects.write("commit", raw))
    assert (commit.author.person.name, commit.subject) == ("Café", "déjà")


def test_limits_and_missing_objects_are_errors_that_leave_the_reader_usable(objects, monkeypatch):
    monkeypatch.setattr(objects_module, "MAX_OBJECT_BYTES", 10)
    large, small = blob(objects, "x" * 11), blob(objects, "x")
    objects.flush()
    with pytest.raises(TooLarge):
        objects.read("blob", large.id)
    with pytest.raises(GitError, match="has no commit"):
        objects.commit(small.id)
    assert objects.read("blob", small.id) == b"x"
    deep = Trees(objects).edit(EMPTY_TREE, {"d/" * 201 + "f": small})
    with pytest.raises(TooLarge, match="nested"):
        list(Trees(objects).diff(EMPTY_TREE, deep))
