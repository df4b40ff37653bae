from bot.demo.github.objects import Objects, Signature
from bot.demo.github.worktree import commit_series
from bot.git import Repository


async def test_what_is_read_without_git_is_what_git_reads_from_a_pack(tmp_path):
    git, commits = Repository.create(tmp_path / "repo"), []
    for name, message in [("robot[bot]", "One\n\nMore  \n"), ("Zoë Q", "Zwölf"), ("A. B.", "\n\nLate")]:
        who, files = Signature(name, "a@example.test", 1_800_000_000), {"a/é": message, "b": name}
        commits.append(commit_series(git, "refs/heads/main", commits[-1:], [(message, files)], who, who))
    paths = ["", ":", ":a", ":a/", ":a/é", ":a//é", ":b", ":b/c", ":gone"]

    async def answers():
        objects, pairs = Objects(git.path), [(one, other) for one in commits for other in commits[1:]]
        return [
            [await objects.find_commit(oid) for oid in (*commits, "1" * 40)],
            [await objects.entry(commits[0] + path) for path in paths],
            [(await objects.reaches(*pair), await objects.merged_tree(*pair)) for pair in pairs],
        ]

    loose = await answers()
    git.run("repack", "-adq")
    assert await answers() == loose
    assert [one.data for one in loose[1] if one and one.type == "blob"] == [b"One\n\nMore  \n", b"robot[bot]"]


def test_a_commit_written_without_git_is_the_one_that_git_writes(tmp_path):
    ours, gits = Repository.create(tmp_path / "ours"), Repository.create(tmp_path / "gits")
    who, parents = Signature("Zoë", "a@example.test", 1_800_000_000), []
    steps = [{}, {"a/b/c": "1", "a.b": b"\xff", "é": ""}, {"a/b/c": None, "a/d": "2", "gone": None}, {}]
    for files in [*steps, {"a": None}, {"é/now a folder": "3"}, {"é": "a file again"}]:
        commit = commit_series(ours, None, parents, [("Subject\n\n", files)], who, who)
        assert commit == commit_series(gits, "refs/heads/main", parents, [("Subject\n\n", files)], who, who)
        parents = [commit]
    ours.run("fsck", "--strict", commit)
    assert not ours.run("for-each-ref")
