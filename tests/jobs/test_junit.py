import itertools
import tracemalloc

import pytest

from bot.jobs.masking import Masker
from bot.jobs.results.junit import BrokenReport, Tally, read_report
from tests.jobs.project import junit


def read(report):
    tally = Tally()
    read_report([report.encode()] if isinstance(report, str) else report, tally, "widgets", Masker())
    return tally


def test_errors_fail_skips_do_not_count_and_suites_nest():
    inner = junit(
        "<testcase classname='A' name='errs'><error>the trace</error></testcase>",
        "<testcase name='skips'><skipped/></testcase>",
        "<testcase name='disabled' status='notrun'/>",
        "<testcase name='twice'><failure message='first'/><error message='teardown'/></testcase>",
        "<testcase name='flaky'><flakyFailure message='once'/><system-out>x.py:1</system-out></testcase>",
    )
    tally = read(f"<testsuites><testsuite>{inner}</testsuite></testsuites>")
    assert (tally.tests, tally.failures) == (3, 2)
    assert [(test.name, test.message) for test in tally.failed_tests] == [
        ("A.errs", "the trace"),
        ("twice", "first"),
    ]


def test_a_suite_that_counts_failures_but_lists_none_still_fails():
    assert read("<testsuites errors='1'><testsuite errors='1'/></testsuites>").failures == 1


@pytest.mark.parametrize(
    ("attributes", "trace", "place"),
    [
        (
            "",
            "tests/test_a.py:4: in test\nsrc/a.py:9: in f\n/env/site-packages/jax/x.py:1: E",
            ("src/a.py", 9),
        ),
        (
            "",
            '  File "/tmpfs/src/github/widgets/a.py", line 3, in f\n  File "/usr/x.py", line 8',
            ("a.py", 3),
        ),
        ("", "./kernels/dot.cc:77\nExpected equality", ("kernels/dot.cc", 77)),
        ("file='tests/test_a.py' line='12'", "no place", ("tests/test_a.py", 12)),
        ("file='../../x.py' line='1'", "../y.py:3: E", (None, None)),
        ("file='a.py' line='many'", "", ("a.py", None)),
    ],
)
def test_a_failure_is_placed_at_the_innermost_line_in_the_repository(attributes, trace, place):
    [test] = read(
        junit(f"<testcase name='t' {attributes}><failure>{trace}</failure></testcase>")
    ).failed_tests
    assert (test.path, test.line) == place


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "iso-8859-1"])
def test_the_declared_encoding_is_honoured(encoding):
    declaration = f"<?xml version='1.0' encoding='{encoding.removesuffix('-sig')}'?>"
    report = declaration + junit("<testcase name='é'><failure/></testcase>")
    assert read([report.encode(encoding)]).failed_tests[0].name == "é"


@pytest.mark.parametrize(
    "report",
    [
        "",
        "<html/>",
        "<testsuite><testcase>",
        "<?xml version='1.0' encoding='martian'?><testsuite/>",
        "<!DOCTYPE t [<!ENTITY a 'aaaa'>]><testsuite>&a;</testsuite>",
        "<testsuite>" * 100 + "</testsuite>" * 100,
        junit(*(f"<tag{number}/>" for number in range(2000))),
        [b"<testsuite name='", *[b"x" * (1 << 20)] * 5, b"'/>"],
    ],
    ids=["empty", "html", "cut short", "encoding", "entities", "deep", "many names", "long tag"],
)
def test_what_is_not_a_report_is_refused(report):
    with pytest.raises(BrokenReport):
        read(report)


def test_a_huge_report_is_read_in_little_memory():
    case = b"<testcase name='t'><failure>" + b"x" * 20_000 + b"</failure></testcase>"
    tracemalloc.start()
    try:
        tally = read(itertools.chain([b"<testsuite>"], itertools.repeat(case, 2000), [b"</testsuite>"]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (tally.failures, len(tally.failed_tests)) == (2000, 50)
    assert peak < 4 << 20
