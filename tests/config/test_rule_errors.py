import json
from datetime import timedelta

import jsonschema
import pytest
import yaml

from bot.config.rules.inheritance import PRESETS, RuleFiles, build_rules, load_rules, preset_names
from bot.config.rules.reference import json_schema
from bot.model.problems import InvalidFile


def rules(text, **extended):
    content = text if isinstance(text, bytes) else ("version: 1\n" + text).encode()
    return build_rules(RuleFiles("r.yaml", content, tuple((f"o/{k}:r.yaml", v) for k, v in extended.items())))


def errors(text, **extended):
    with pytest.raises(InvalidFile) as raised:
        rules(text, **extended)
    return [str(problem) for problem in raised.value.problems]


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("sise: {}", "2:1", "unknown key `sise`; did you mean `size`?"),
        ("labels:\n  a:\n    when: {any: [{pahts: [x]}]}", "4:19", "did you mean `paths`?"),
        ("review:\n  approvals: two", "3:14", "expected a whole number, not `two`"),
        ("review: [1]", "2:9", "expected `key: value` pairs"),
        ("review:\n  approvals: 1\n  approvals: 2", "4:3", "duplicate key `approvals`, first on line 3"),
        ("land:\n  via: fast", "3:8", "'squash'"),
        ("land:\n  when: {title: '(a'}", "3:17", "bad regular expression"),
        ("land:\n  when: {title: '(?<=a)b'}", "3:17", "no look-around"),
        ("size:\n  exclude: ['# x']", "3:13", "bad path pattern"),
        ("size:\n  exclude: [*.lock]", "3:14", "starts with * in quotes"),
        ("size:\n  exclude:\n    - !keep.lock", "4:7", "leading ! as a tag"),
        ("size:\n\texclude: []", "3:1", "indent with spaces"),
        ("review:\n\xa0\xa0approvals: 1", "3:1", "U+00A0 (no-break space)"),
        ("review:\n  approvals:\xa01", "3:3", "no-break space"),
        ("review:\n  code_owners: true\n  approvals:\xa01\nsize: {}", "4:13", "no-break space"),
        ("size:\n  exclude:\n    -\u202fa", "4:5", "narrow no-break space"),
        ("size:\n  exclude:\n    - a\n\xa0   - b", "5:1", "no-break space"),
        ("land:\n  via: squash\xa0", "3:8", "no-break space"),
        ("size:\n  - head-branch:\xa0a", "3:5", "no-break space"),
        ("size: {}\n```", "3:1", "Markdown code fence"),
        (b'```json\n{"version": 1}\n```', "1:1", "Markdown code fence"),
        ("size:\n  labels: {a: 0, b: 0}", "3:3", "same size"),
        ("size:\n  labels: {a: 5}", "3:3", "start one label at 0"),
        ("trust:\n  settle: 120", "3:11", "give a unit"),
        ("trust:\n  teams: [partners]", "3:11", "organisation/team-slug"),
        ("labels:\n  '..': {}", "3:3", "a label's name"),
        (
            "jobs:\n  a: {run: x, needs: [bild]}\n  build: {run: x}",
            "3:23",
            "unknown job `bild`; did you mean `build`?",
        ),
        ("jobs:\n  cla/pullwright: {run: x}", "3:3", "already has a check"),
        (
            "labels:\n  a: {when: {draft: true}, remove_when: {draft: false}}",
            "3:28",
            "add and remove the label `a`",
        ),
        ("labels:\n  SIZE:s: {when: {draft: true}}", "3:12", "add and remove the label `SIZE:s`"),
        ("labels:\n  a: {when: {labels: [b]}}\n  b: {when: {not: {labels: ['a*']}}}", "3:7", "cycle"),
        ("land: {label: go, when: {labels: [go]}}", "2:8", "cycle"),
        ("land: {when: {size: {min: 9, max: 1}}}", "2:15", "no pull request can match"),
        ("commands:\n  test: [author]", "3:3", "cannot be open to `author`"),
        ("commands:\n  gcbrun: [write]", "3:3", "did you mean `test`?"),
        ("commands:\n  hold: [writer]", "3:10", "did you mean `write`?"),
        ("extends: tensorflw", "2:10", "did you mean `tensorflow`?"),
        ("extends: ../../etc/passwd", "2:10", "neither a preset nor"),
        ("land:\n  when:\n    paths:\n", "4:5", "`paths` has no value"),
        ('land: {when: {title: "\\UFFFFFFFF"}}', "1:1", "names no character"),
        ('land: {when: {base: "\\ud800"}}', "2:21", "names no character"),
        ("review: {approvals: 1}\ncommands: {approve: [], lgtm: []}", "3:1", "nobody may give one"),
        (
            "labels:\n" + "".join(f"  l{n}: {{when: {{labels: l{n + 1}}}}}\n" for n in range(9)),
            "2:1",
            "8 deep",
        ),
        ("---\nsize: {}", "3:1", "second YAML document"),
        (b"size: {}\n", "1:1", "`version` is missing"),
        (b"", "1:1", "starting with `version: 1`"),
        (b"version: 2\n", "1:10", "reads version 1"),
        (b"version: 1\n# caf\xe9\n", "2:1", "save it as UTF-8"),
    ],
)
def test_an_error_has_its_line_its_column_and_a_likely_fix(text, place, words):
    [error] = errors(text)
    assert error.startswith(f"r.yaml:{place}: ")
    assert words in error


def test_all_errors_come_at_once_in_the_order_of_the_file():
    found = errors(
        "sise: {}\nreview: {approvals: x}\nland: {via: none, via: none}\ncommands: {merge: anyone}\n"
    )
    assert [error.split(":")[1] for error in found] == ["2", "3", "4", "5"]


def test_words_and_numbers_stay_text_where_text_is_meant():
    when = rules("labels:\n  no: {when: {base: [3.10, on], draft: no}}").labels["no"].when
    assert (when.base, when.draft) == (("3.10", "on"), False)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them_mean_the_same(encoding):
    read = rules("version: 1\r\ntrust:\r\n  settle: 1h30m\r\nlabels:\r\n  größe: {}\r\n".encode(encoding))
    assert (read.trust.settle, list(read.labels)) == (timedelta(minutes=90), ["größe"])


def test_anchors_and_merge_keys_work():
    jobs = rules("jobs:\n  a: &a {run: x, timeout: 5m}\n  b: {<<: *a, run: y}").jobs
    assert (jobs["b"].run, jobs["b"].timeout) == ("y", timedelta(minutes=5))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)),
            "50,000 values",
        ),
        ("a: " + "[" * 5000, "32 levels"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100)), "32 levels"),
        ("a: &a [*a]", "unknown alias"),
        ("#" * 300_000, "256 KiB"),
    ],
    ids=["aliases", "nesting", "nesting by aliases", "recursion", "size"],
)
def test_bombs_are_refused(text, words):
    assert words in errors(text)[-1]


def test_extending_merges_mappings_and_replaces_conditions_and_size_labels():
    read = rules(
        "extends: tensorflow\nsize: {labels: {any: 0}}\nreview: {approvals: 2}\nstale:\n"
        "labels:\n  comp:core: {when: {draft: true}}\n  comp:lite:\n"
    )
    assert read.size.labels == {"any": 0}
    assert (read.review.approvals, read.review.awaiting_label) == (2, "awaiting review")
    assert (read.labels["comp:core"].when.paths, read.labels["comp:core"].keep) == (None, True)
    assert "comp:lite" not in read.labels
    assert read.stale.after == timedelta(days=14)
    assert [read.place("review", key).file for key in ("approvals", "awaiting_label")] == [
        "r.yaml",
        "rules/tensorflow.yaml",
    ]


def test_a_cycle_of_extends_is_named_in_the_file_that_closes_it():
    a, b = (f"version: 1\nextends: o/{name}:r.yaml".encode() for name in "ba")
    [error] = errors("extends: o/a:r.yaml", a=a, b=b)
    assert error.startswith("o/b:r.yaml:2:10: `extends` goes round in a cycle")


def test_the_default_blocks_and_lands_nothing():
    read = rules("")
    assert read.size.labels == {"size:XS": 0, "size:S": 10, "size:M": 50, "size:L": 250, "size:XL": 1000}
    assert not (read.wants_landing or read.wants_review or read.jobs or read.cla.agreement)


@pytest.mark.parametrize("name", ["default", "jax", "prow", "tensorflow"])
def test_each_preset_is_valid_and_fits_the_json_schema(name):
    assert name in preset_names()
    load_rules(PRESETS / f"{name}.yaml")
    jsonschema.validate(yaml.safe_load((PRESETS / f"{name}.yaml").read_text()), json_schema())


def test_the_json_schema_takes_what_the_reader_takes_and_refuses_a_typo():
    schema = json.loads((PRESETS / "schema.json").read_text())
    jsonschema.validate(
        {"version": 1, "labels": {"a": None}, "size": {"exclude": "*.lock"}, "land": {"checks": ["a"]}},
        schema,
    )
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"version": 1, "review": {"aprovals": 1}}, schema)
