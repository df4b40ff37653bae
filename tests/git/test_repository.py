import shutil

from bot.git import Repository


def test_a_repository_whose_making_was_cut_short_is_finished_and_not_taken_for_the_one_around_it(tmp_path):
    Repository(tmp_path).run("init", "--quiet")
    path = Repository.create(tmp_path / "data/1.git").path
    shutil.rmtree(path / "objects")
    assert Repository.create(path).line("rev-parse", "--absolute-git-dir") == str(path)
