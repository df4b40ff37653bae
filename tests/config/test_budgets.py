"""Mistakes in the server file's budgets."""

import pytest
import yaml

from bot.config.server.schema import load_server
from bot.model.problems import InvalidFile


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"pools": ["tpus"]}, "does not define `tpus`"),
        ({"repos": []}, "repos"),
        ({"chip_hours": -1}, "chip_hours"),
        ({"chip_hours": float("nan")}, "chip_hours"),
        ({"per": "year"}, "week"),
        ({"exempt": [7]}, "`exempt` is for a budget with `each: author`"),
    ],
)
def test_a_budget_that_would_not_work_is_an_error(tmp_path, keys, words):
    budget = {"repos": "acme/*", "each": "repository", "chip_hours": 10, "per": "day"} | keys
    pools = {"tpu": {"runner": "local", "accelerators": ["v6e"]}}
    (path := tmp_path / "server.yaml").write_text(
        yaml.safe_dump({"version": 1, "pools": pools, "budgets": {"main": budget}})
    )
    with pytest.raises(InvalidFile, match=words):
        load_server(path)
