from dataclasses import replace
from pathlib import Path

import pytest

from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.service.setup.manifest import AppChoices

GOOD = AppChoices("acme-bot", "https://bot.example.com/ci", "acme", "live", ("size",), ())


def faults(api_url="https://api.github.com", **changes):
    settings = Settings(Path(), "", api_url)
    return list(dict(replace(GOOD, **changes).problems(settings, ServerConfig(version=1))))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("name", name) for name in ("", "--", "x" * 35, "a\nb")),
        *(("organisation", login) for login in ("", "acme/..", "acme?x", "a b")),
        *(
            ("public_url", url)
            for url in (
                "", "bot.example.com", "https://u:p@bot.example.com", "https://bot.example.com?x",
                "https://bot.example.com:99999", "https://bot.example.com/webhook", "https://bot.example.com/\nX=1",
                "http://localhost:8080", "http://[::1]", "http://10.0.0.1", "http://0.0.0.0", "http://bot",
            )
        ),
    ],
)  # fmt: skip
def test_a_bad_answer_is_refused_at_its_field(field, value):
    assert faults() == []
    assert faults(**{field: value}) == [field]


def test_an_enterprise_server_may_reach_a_private_address_but_not_loopback():
    assert faults("https://git.example.com/api/v3", public_url="http://10.0.0.1:8080") == []
    assert faults("https://git.example.com/api/v3", public_url="http://127.0.0.1") == ["public_url"]


def test_features_must_be_chosen_and_fit_the_owner():
    assert faults(picked=()) == faults(picked=("board",), organisation=None) == ["features"]


@pytest.mark.parametrize(
    ("picked", "extras", "writes"),
    [
        (("size",), ("workflow jobs", "workflow changes"), {"pull_requests", "issues"}),
        (("cla",), (), {"pull_requests", "issues", "checks"}),
        (("jobs",), ("workflow jobs",), {"pull_requests", "issues", "checks", "actions"}),
        (("mirror",), (), {"pull_requests", "checks", "contents", "workflows"}),
    ],
)
def test_the_manifest_asks_to_write_only_what_the_features_write(picked, extras, writes):
    asked = replace(GOOD, picked=picked, extras=extras).manifest("")["default_permissions"]
    assert {name for name, level in asked.items() if level == "write"} == writes


def test_an_app_that_starts_off_can_read_what_the_shadow_needs():
    assert replace(GOOD, mode="off").wanted == replace(GOOD, mode="shadow").wanted
