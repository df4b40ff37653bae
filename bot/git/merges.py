"""Merges one commit into another without a work tree, so that the same two always give the same result."""

from typing import NamedTuple

from bot.git.repository import Repository


class Merged(NamedTuple):
    commit: str
    tree: str


class NotMergeable(Exception):
    """Two commits do not merge. `paths` are the files in conflict, or none if they share no history."""

    def __init__(self, paths: list[str]) -> None:
        super().__init__("the commits do not merge")
        self.paths = tuple(path.encode(errors="replace").decode() for path in paths)


def tree_of(repository: Repository, commit: str) -> str:
    return repository.line("rev-parse", f"{commit}^{{tree}}")


def merge(repository: Repository, onto: str, commit: str) -> Merged:
    """Merge `commit` into `onto`. One that already contains `onto` is the result. Raises NotMergeable."""
    ancestor = repository.merge_base(onto, commit)
    if ancestor is None:
        raise NotMergeable([])
    if ancestor == onto:
        return Merged(commit, tree_of(repository, commit))
    tree, conflicts = repository.merge_tree(onto, commit)
    if conflicts:
        raise NotMergeable(conflicts)
    return Merged(commit_onto(repository, tree, [onto, commit], f"Merge {commit} into {onto}"), tree)


def commit_onto(repository: Repository, tree: str, parents: list[str], message: str) -> str:
    """Commit a tree with its first parent's date, so that the same arguments always give the same id."""
    date = "@" + repository.line("show", "--no-patch", "--format=%ct", parents[0]) + " +0000"
    return repository.line(
        "commit-tree", tree, *(f"-p{parent}" for parent in parents), "-m", message,
        env={"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date},
    )  # fmt: skip


def differing_paths(repository: Repository, old: str, new: str) -> list[str]:
    """List the files in which two trees or commits differ. A renamed file is there under both names."""
    listed = repository.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)
    return listed.decode(errors="replace").split("\0")[:-1]
