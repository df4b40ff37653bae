"""The labels and one-time comments that follow from the rules."""

import pytest

from bot.model.pulls import ChangedFile
from tests.policy.story import Story, app


@pytest.mark.parametrize(
    ("paths", "labels"),
    [([], {"size:XS"}), (["a.md"], {"size:XS", "docs only"}), (["a.md", "a.py"], {"size:XS"})],
)
def test_only_paths_needs_a_changed_file_and_no_other(paths, labels):
    files = tuple(ChangedFile(path, 1) for path in paths)
    assert Story("labels: {docs only: {when: {only_paths: ['*.md']}}}", files=files).labels == labels


def test_a_fight_with_another_app_ends():
    pull, rounds = Story(""), 0
    while "size:S" in pull.labels and rounds < 10:
        pull.unlabel(app("rival"), "size:S")
        rounds += 1
    assert rounds == 5
    assert "keeps undoing the label `size:S`" in pull.status


def test_a_one_time_comment_is_posted_once_when_its_condition_is_first_met():
    rules = "comments: {big: {when: {size: {min: 3}}, text: 'Consider splitting this, {author}.'}}"
    pull = Story(rules, files=(ChangedFile("a.py", 1),))
    assert pull.replies == []
    for count in (5, 1, 6):
        pull.push(files=(ChangedFile("a.py", count),))
    [comment] = pull.replies
    assert comment.endswith("\nConsider splitting this, @outsider.")
