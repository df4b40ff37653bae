"""A name is suggested only when it is really near."""

import pytest

from bot.model.spelling import nearest

NAMES = ["logs", "size", "tpu", "v6e", "approvals", "only_paths", "paths", "acme/flax", "type:bug", "size:XL"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("sise", "size"), ("tup", "tpu"), ("v6", "v6e"), ("pahts", "paths"), ("aproval", "approvals"),
        ("onlyPaths", "only_paths"), ("Only-Path", "only_paths"), ("size/xl", "size:XL"), ("bug", "type:bug"),
        ("flax", "acme/flax"), ("acme/falx", "acme/flax"),
        ("os", None), ("gpu", None), ("v5e", None), ("acme/jax", None), ("size:XS", None), ("ports", None),
        ("labs", None), ("", None), ("--", None), ("logs" * 100, None),
    ],
)  # fmt: skip
def test_only_a_slip_gets_a_suggestion(typed, meant):
    assert nearest(typed, NAMES) == meant
