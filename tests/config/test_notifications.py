import pytest

from bot.config.server.schema import load_server
from bot.model.problems import InvalidFile


@pytest.mark.parametrize(
    ("destination", "message"),
    [
        ("{webhook: 'https://chat.test/hush'}", "is a secret"),
        ("{private: true}", "give one of `webhook` and `issue`"),
        ("{issue: acme/ops}", "owner/name#NUMBER"),
        ("{issue: 'acme/ops#1', format: json}", "is for a webhook"),
        ("{issue: 'acme/ops#1', kinds: [leaks]}", "'leak'"),
        ("{issue: 'acme/ops#1', repos: library}", "fits no repository"),
    ],
)
def test_a_bad_destination_is_named_and_a_url_is_never_quoted(tmp_path, destination, message):
    path = tmp_path / "server.yaml"
    path.write_text(f"version: 1\nnotifications:\n  ops: {destination}\n")
    with pytest.raises(InvalidFile) as caught:
        load_server(path)
    assert message in str(caught.value)
    assert ":3:" in str(caught.value)
    assert "hush" not in str(caught.value)
