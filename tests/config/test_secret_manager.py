import pytest

from bot.config.settings.environment import BadSetting
from bot.config.settings.secret_manager import fetched
from tests.support.google import secret_manager
from tests.support.network import free_port


@pytest.fixture(scope="module")
def google():
    with secret_manager({"hook": "shh\n", "forbidden": None, "blank": " "}) as environ:
        yield environ


@pytest.mark.parametrize("name", ["hook", "hook/versions/latest", "projects/acme/secrets/hook"])
def test_only_our_own_variables_that_name_a_secret_are_fetched(google, name):
    others = {"PULLWRIGHT_APP_ID": "1", "OTHER": "google-secret:hook"}
    assert fetched(google | others | {"PULLWRIGHT_TOKEN": f"google-secret:{name}"}) == {
        "PULLWRIGHT_TOKEN": "shh"
    }


@pytest.mark.parametrize(
    ("name", "environ", "complaint"),
    [
        ("forbidden", {}, "Secret Accessor"),
        ("hook/versions/7", {}, "no such secret or version"),
        ("blank", {}, "holds no text"),
        ("../hook", {}, "write PULLWRIGHT_TOKEN as"),
        ("hook", {"GOOGLE_CLOUD_PROJECT": ""}, "names no project"),
        ("hook", {"GCE_METADATA_HOST": f"127.0.0.1:{free_port()}"}, "needs a Google Cloud service account"),
    ],
)
def test_a_secret_that_cannot_be_read_says_why(google, name, environ, complaint):
    with pytest.raises(BadSetting, match=complaint):
        fetched(google | environ | {"PULLWRIGHT_TOKEN": f"google-secret:{name}"})
