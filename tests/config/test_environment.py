import pytest

from bot.config import stored_keys
from bot.config.environment import BadSetting, read_settings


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
    stored_keys.write(tmp_path, {f"PULLWRIGHT_{name}": value for name, value in stored.items()})
    (tmp_path / "secret").write_text("mounted")
    settings = read(APP_ID=7, WEBHOOK_SECRET_FILE=tmp_path / "secret", MODE="")
    assert (settings.webhook_secret, settings.client_secret, settings.mode) == ("mounted", "kept", "shadow")
    other = read(APP_ID=8)
    assert (other.webhook_secret, other.client_secret, other.secret_files) == ("", "", ())


def test_the_stored_file_may_be_edited_by_hand_and_a_bad_line_is_named_but_not_quoted(read, tmp_path):
    file = tmp_path / stored_keys.FILE_NAME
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
