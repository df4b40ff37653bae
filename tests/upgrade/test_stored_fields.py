"""Values are stored as JSON under their fields' Python names, so renaming a field would lose its data.

`stored_fields.txt` lists what release a26d6fc could store. Remove a line only together with a migration.
"""

from pathlib import Path

import msgspec

from bot.config.rules.inheritance import RuleFiles
from bot.jobs.artifacts.bundles import _Member
from bot.jobs.kubernetes.pod_session import PodAttempt
from bot.jobs.runners.external_systems import ExternalRun
from bot.model.cla import Archive
from bot.service.pulls.offline import Case
from bot.store.tables import metadata

OUTSIDE_JSON_COLUMNS = {
    "rule files": RuleFiles,
    "artifact index": _Member,
    "outside run": ExternalRun,
    "cluster run": PodAttempt,
    "cla export": Archive,
    "snapshot": Case,
}


def _paths(kind, path):
    """Each field within a type, with the fixed values that it may have. `!` marks one with no default."""
    inspect = msgspec.inspect
    if isinstance(kind, inspect.LiteralType):
        yield from (f"{path} = {value}" for value in kind.values)
    elif isinstance(kind, inspect.EnumType):
        yield from (f"{path} = {member.value}" for member in kind.cls)
    for field in getattr(kind, "fields", ()):
        yield f"{path}.{field.encode_name}{'!' * field.required}"
        yield from _paths(field.type, f"{path}.{field.encode_name}")
    inner = [getattr(kind, name) for name in ("item_type", "key_type", "value_type") if hasattr(kind, name)]
    for one in (*inner, *getattr(kind, "types", ()), *getattr(kind, "item_types", ())):
        yield from _paths(one, path)


def stored_fields():
    columns = [column for table in metadata.sorted_tables for column in table.columns]
    kinds = {str(column): column.type.kind for column in columns if hasattr(column.type, "kind")}
    return {
        path
        for name, kind in (kinds | OUTSIDE_JSON_COLUMNS).items()
        for path in _paths(msgspec.inspect.type_info(kind), name)
    }


RELEASED = set(Path(__file__).with_name("stored_fields.txt").read_text().splitlines())


def test_every_field_and_value_that_the_release_stored_is_still_read():
    today = {path.removesuffix("!") for path in stored_fields()}
    assert sorted({path.removesuffix("!") for path in RELEASED} - today) == []


def test_a_field_that_the_release_could_leave_out_has_a_default():
    parents = {path.removesuffix("!").rpartition(".")[0] for path in RELEASED}
    required = {path for path in stored_fields() - RELEASED if path.endswith("!")}
    assert sorted(path for path in required if path.rpartition(".")[0] in parents) == []
