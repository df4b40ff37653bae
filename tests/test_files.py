import pytest

from bot.files import atomic_write


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "state").write_bytes(b"old")
    with pytest.raises(OSError, match="full"), atomic_write(path) as file:
        file.write(b"half")
        raise OSError("full")
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_a_private_file_is_never_readable_by_others(tmp_path):
    with atomic_write(path := tmp_path / "keys", private=True) as file:
        file.write(b"secret")
        assert [one.stat().st_mode & 0o077 for one in tmp_path.iterdir()] == [0]
        assert not path.exists()
    assert path.read_bytes() == b"secret"
