import pytest

from bot.cli.output import BadInput
from bot.cli.settings import server_config
from bot.config.settings import env_file
from bot.config.settings.environment import BadSetting, read_settings


@pytest.fixture
def read(tmp_path):
    def read(with_key=True, **variables):
        given = {f"PULLWRIGHT_{name}": str(value) for name, value in variables.items()}
        return read_settings(given | {"PULLWRIGHT_DATA_DIR": str(tmp_path)}, with_key=with_key)

    return read


@pytest.mark.parametrize("name", ["WEBHOOK_SECRET", "CLIENT_SECRET", "DATABASE_URL", "STORAGE_URL"])
def test_a_secret_can_come_from_a_file(read, tmp_path, name):
    (file := tmp_path / "secret").write_bytes(b"\xef\xbb\xbfhidden-value\r\n")
    settings = read(**{f"{name}_FILE": file})
    assert (getattr(settings, name.lower()), settings.secret_files) == ("hidden-value", (file,))
    assert "hidden-value" not in repr(settings)
    with pytest.raises(BadSetting, match="not both"):
        read(**{name: "x", f"{name}_FILE": file})
    for content, words in ((b"\n", "is empty"), (b"x" * 70_000, "over 64 KiB")):
        file.write_bytes(content)
        with pytest.raises(BadSetting, match=words):
            read(**{f"{name}_FILE": file})


def test_the_environment_wins_over_what_is_stored_and_another_app_gets_none_of_it(read, tmp_path):
    stored = {"APP_ID": "7", "WEBHOOK_SECRET": "stored", "CLIENT_SECRET": "kept", "MODE": "shadow"}
    env_file.write(tmp_path, {f"PULLWRIGHT_{name}": value for name, value in stored.items()})
    (tmp_path / "secret").write_text("mounted")
    settings = read(APP_ID=7, WEBHOOK_SECRET_FILE=tmp_path / "secret", MODE="")
    assert (settings.webhook_secret, settings.client_secret, settings.mode) == ("mounted", "kept", "shadow")
    other = read(APP_ID=8)
    assert (other.webhook_secret, other.client_secret, other.secret_files) == ("", "", ())


def test_the_stored_file_may_be_edited_by_hand_and_a_bad_line_is_named_but_not_quoted(read, tmp_path):
    file = tmp_path / env_file.FILE_NAME
    file.write_bytes(b'\xef\xbb\xbf# ours\r\n\r\nPULLWRIGHT_MODE = "off"\r\nPULLWRIGHT_ADMINS=1, 2\r\n')
    assert (read().mode, read().admins) == ("off", (1, 2))
    file.write_text("PULLWRIGHT_CONFIG=server.yaml")
    assert read().config == tmp_path / "server.yaml"
    file.write_text("PULLWRIGHT_MODE=off\nhidden-value\n")
    with pytest.raises(BadSetting, match=r"app\.env: line 2 is not NAME=value$"):
        read()


@pytest.mark.parametrize(
    ("name", "value"), [("MODE", "shade"), ("FEATURES", "size,lables"), ("ADMINS", "admin")]
)
def test_a_bad_choice_is_refused_by_name(read, name, value):
    with pytest.raises(BadSetting, match=f"PULLWRIGHT_{name}"):
        read(**{name: value})


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("PULLWRIGHT_MODES=shadow", "did you mean PULLWRIGHT_MODE"),
        ("mode=shadow", "did you mean PULLWRIGHT_MODE"),
        ("APieceOfAKey==", "hold; other variables belong in the environment$"),
        ("PULLWRIGHT_MODE shadow", "not NAME=value"),
    ],
)
def test_a_mistake_in_the_stored_file_never_leads_to_another_mode_or_database(read, tmp_path, line, words):
    (tmp_path / env_file.FILE_NAME).write_text(f"PULLWRIGHT_APP_ID=7\n{line}\n")
    for how in ({}, {"APP_ID": 7}, {"with_key": False}):
        with pytest.raises(BadSetting, match=f"line 2 .*{words}"):
            read(**how)


def test_only_a_command_that_is_given_its_database_does_without_an_unreadable_file(read, tmp_path):
    (tmp_path / env_file.FILE_NAME).mkdir()
    for how in ({"APP_ID": 7}, {"with_key": False}):
        with pytest.raises(BadSetting, match="cannot read"):
            read(**how)
    assert read(with_key=False, DATABASE_URL="sqlite:///other").database_url == "sqlite:///other"


def test_a_file_that_came_with_a_checkout_cannot_redirect_the_environments_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "pullwright-data"
    env_file.write(folder, {"PULLWRIGHT_APP_ID": "7", "PULLWRIGHT_GITHUB_API_URL": "http://127.0.0.1:1"})
    assert read_settings({}).app_id == "7"
    (folder / env_file.FILE_NAME).chmod(0o644)
    with pytest.raises(BadSetting, match="open to other users"):
        read_settings({"PULLWRIGHT_APP_ID": "7"})


def test_storing_a_value_keeps_the_operators_own_lines(tmp_path):
    (file := tmp_path / env_file.FILE_NAME).write_text("# ours\nPULLWRIGHT_ADMINS = 1\nPULLWRIGHT_MODE=off")
    env_file.write(tmp_path, {"PULLWRIGHT_ADMINS": "1,2"})
    assert file.read_text() == "# ours\nPULLWRIGHT_MODE=off\nPULLWRIGHT_ADMINS=1,2\n"


def test_features_set_by_hand_cannot_land_on_a_mirrored_repository_without_its_mirror(read, tmp_path):
    (file := tmp_path / "server.yaml").write_text("version: 1\nmirrors: {acme/library: server.yaml}\n")
    with pytest.raises(BadInput, match="acme/library has a mirror file"):
        server_config(read(CONFIG=file, FEATURES="landing"))
    assert server_config(read(CONFIG=file, FEATURES="landing,mirror")).mode("acme/library", "cla") == "live"
    assert server_config(read(CONFIG=file, FEATURES="landing", MODE="shadow")).mode("a/b", "mirror") == "off"
