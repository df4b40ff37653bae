"""The server file's modes."""

import pytest

from bot.config.rules.features import with_needs
from bot.config.server.schema import load_server
from bot.model.modes import FEATURES
from bot.model.problems import InvalidFile


def load(folder, modes, rest=""):
    (folder / "server.yaml").write_text(f"version: 1\nmodes:\n  {modes}\n{rest}")
    return load_server(folder / "server.yaml")


def test_the_first_entry_that_fits_decides_and_the_rest_is_live(tmp_path):
    config = load(tmp_path, "Acme/Library: {mode: shadow, features: {size: live}}\n  acme/*: off")
    assert [config.mode("acme/library", name) for name in ("size", "cla")] == ["live", "shadow"]
    assert config.mode("acme/other", "size") == "off"
    assert config.mode("else/where", "landing") == "live"


def test_a_default_covers_only_other_repositories_and_brings_what_its_features_need(tmp_path):
    config = load(tmp_path, "acme/*: live").with_default_mode("shadow", ["cla"])
    assert config.mode("acme/library", "board") == "live"
    assert [name for name in FEATURES if config.mode("else/where", name) != "off"] == ["commands", "cla"]


def test_each_list_of_needs_is_complete():
    assert all(with_needs(with_needs([name])) == with_needs([name]) for name in FEATURES)


@pytest.mark.parametrize(
    ("modes", "message"),
    [
        (
            "acme/*: {mode: live, features: {cla: shadow}}",
            "`landing` cannot be live while `cla` is in shadow",
        ),
        ("acme/*: {mode: off, features: {jobs: live}}", "`jobs` cannot be live while `commands` is off"),
        ("acme/*: {mode: live, features: {mirror: off}}", "`landing` cannot be live while `mirror` is off"),
        ("acme/*: {mode: live, features: {lables: off}}", "did you mean `labels`"),
        ("acme/*: shaddow", "expected 'off', 'shadow' or 'live', not `shaddow`"),
        ("acme/*: {features: {size: live}}", "mode` is missing"),
        ("acme/library:", "`acme/library` has no value"),
        ("library: shadow", "fits no repository"),
        ("acme/*: live\n  acme/library: shadow", "never used, as `acme/*` fits first"),
        ("acme/*: {mode: shadow, rules: gone.yaml}", "gone.yaml"),
        ("acme/*: {mode: shadow, rules: server.yaml}", "unknown key `modes`"),
    ],
)
def test_modes_that_cannot_be_meant_are_refused_at_their_line(tmp_path, modes, message):
    with pytest.raises(InvalidFile, match=r"server\.yaml:[34]:") as refusal:
        load(tmp_path, modes, "mirrors: {acme/library: server.yaml}")
    assert message in str(refusal.value)


def test_landing_needs_no_live_mirror_where_there_is_none(tmp_path):
    assert load(tmp_path, "acme/*: {mode: live, features: {mirror: off}}").mode("acme/a", "landing") == "live"
