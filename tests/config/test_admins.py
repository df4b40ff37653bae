import pytest

from bot.config.server.schema import load_server
from bot.model.problems import InvalidFile


def admins(tmp_path, text):
    (path := tmp_path / "server.yaml").write_text(f"version: 1\nadmins: {text}\n")
    return load_server(path).admins


def test_admins_are_ids_and_teams_alone_or_in_a_list(tmp_path):
    assert admins(tmp_path, "[583231, '7', '@Acme/CI']") == (583231, 7, "acme/ci")
    assert admins(tmp_path, "583231") == (583231,)


@pytest.mark.parametrize("text", ["maintainer", "[true]", "[0]", "[-1]", "[1.5]", "[a/b/c]"])
def test_anything_else_is_refused_with_how_to_find_an_id(tmp_path, text):
    with pytest.raises(InvalidFile, match=r"(?s)server.yaml:2.*gives its id"):
        admins(tmp_path, text)
