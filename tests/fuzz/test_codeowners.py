"""CODEOWNERS, held to git where GitHub says that the two agree."""

import itertools
import subprocess

import pytest
from hypothesis import assume, example, given

from bot.config.rules.codeowners import choose, owners_of
from tests.support.pieces import ODD, texts

NAMES = ["a", "b", "ab", "a.b", "a b"]
PATHS = ["/".join(parts) for depth in (1, 2, 3) for parts in itertools.product(NAMES, repeat=depth)]


@pytest.fixture(scope="module")
def ignored_by(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ignoring")
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    command = ["git", "-C", folder, "check-ignore", "--no-index", "--stdin", "--verbose", "--non-matching"]
    numbers = itertools.count()

    def ask_git(pattern):
        # Git remembers a folder's file, so each pattern gets a folder of its own.
        place = folder / str(next(numbers))
        place.mkdir()
        (place / ".gitignore").write_text(pattern + "\n")
        git.stdin.write("".join(f"{place.name}/{path}\n" for path in PATHS))
        git.stdin.flush()
        answers = {path: git.stdout.readline() for path in PATHS}
        assert all(answer.endswith(f"/{path}\n") for path, answer in answers.items())
        return {path for path, answer in answers.items() if not answer.startswith("::")}

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as git:
        yield ask_git


@example(pattern="**/")
@example(pattern="a//")
@given(pattern=texts("a", "b", ".", "/", "/", "*", "**", "?", "\\ ", "\\a", most=6))
def test_a_pattern_takes_the_paths_that_git_would_ignore(ignored_by, pattern):
    # GitHub's `docs/*` stops at a folder's own files, and git reads stars within a name in its own ways.
    segments = pattern.split("/")
    assume(segments[-1] != "*" and all(one == "**" or "**" not in one for one in segments))
    assert {path for path in PATHS if owners_of(f"{pattern} @owner", path)} == ignored_by(pattern)


@example("\x0b")
@given(texts("a", "/", "*", "?", "\\", " ", "#", "[", "!", "(", "@b", "@b/c", "x@y", "\0", *ODD))
def test_only_a_line_end_starts_a_new_rule(noise):
    assume("\n" not in noise and "\r" not in noise)
    assert owners_of(f"* @owner\n# {noise}* @other", "a") == ("@owner",)


@given(texts("a", "/", "*", "**", "?", "\\", " ", "#", "[", "(", "@b", "x@y", "\n", "\0", "\udcff", *ODD))
def test_no_earlier_line_can_spoil_the_last(noise):
    content = noise.encode(errors="surrogateescape") + b"\n/guarded @owner"
    text = choose({".github/CODEOWNERS": content})
    assert owners_of(text, "guarded/file") == ("@owner",)
    assert all("@" in owner for path in ("a", "a/\udcff", noise) for owner in owners_of(text, path))
