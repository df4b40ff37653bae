import itertools
import tracemalloc

import pytest

from bot.jobs.masking import Masker
from bot.jobs.results.junit import BrokenReport, Tally, read_report
from bot.jobs.results.places import Checkout
from tests.jobs.project import junit

FILES = [
    "a.py", "src/a.py", "tests/test_a.py", "kernels/dot.cc", "web/cart.js", "web/cart.test.js",
    "lib/tests/test_b.py", "q_test.go", "heap/q_test.go", "ring/q_test.go", "heap/x.go", "ring/x.go",
    "java/com/acme/Cart.java",
]  # fmt: skip


def read(report, name=""):
    tally, chunks = Tally(), [report.encode()] if isinstance(report, str) else report
    read_report(chunks, tally, Checkout("widgets", lambda: FILES), Masker(["hunter2"]), name)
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
        ("", "tests/test_b.py:5: AssertionError", ("lib/tests/test_b.py", 5)),
        ("", "a.py:2: in f\nbuild/made.py:5: E", ("a.py", 2)),
        ("classname='example.com/w/ring'", "    q_test.go:21: got 1", ("ring/q_test.go", 21)),
        ("classname='example.com/w'", "    q_test.go:21: got 1", ("q_test.go", 21)),
        ("classname='example.com/w/other'", "    x.go:21: got 1", (None, None)),
        ("", 'File "/c/execroot/_main/bazel-out/bin/t.runfiles/_main/src/a.py", line 6', ("src/a.py", 6)),
        (
            "",
            "Error\n at f (/s/github/widgets/node_modules/a.js:1:1)\n"
            " at Object.g (/s/github/widgets/web/cart.js:3:9)\n at /s/github/widgets/web/cart.test.js:7:1",
            ("web/cart.js", 3),
        ),
        ("", " at file:///s/github/widgets/web/cart.js:4:1", ("web/cart.js", 4)),
        (
            "",
            "\tat org.junit.Assert.fail(Assert.java:8)\n\tat com.acme.Cart.add(Cart.java:12)",
            ("java/com/acme/Cart.java", 12),
        ),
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
    case = b"<testcase name='t%d'><failure>" + b"x" * 20_000 + b"</failure></testcase>"
    tracemalloc.start()
    try:
        tally = read(itertools.chain([b"<testsuite>"], (case % n for n in range(2000)), [b"</testsuite>"]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (tally.failures, len(tally.failed_tests)) == (2000, 50)
    assert peak < 4 << 20


def test_the_reports_folder_tells_files_of_one_name_apart():
    report = junit("<testcase name='t'><failure>x.go:2: no</failure></testcase>")
    assert read(report, "heap/out/report.xml").failed_tests[0].path == "heap/x.go"


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (b"&#x1B;[31mred&#27;[0m", "red"),
        (b"\x1b[1;31mred\x1b[m", "red"),
        (b"#x1B[31mred#x1B[0m", "red"),
        (b"hun\x1b[1mter2", "***"),
        (b"a\0&#8;&#xD83D;\xffb &#233;&amp;", "a\ufffd\ufffd\ufffd\ufffdb é&"),
    ],
)
def test_characters_that_xml_forbids_lose_no_test_wherever_a_chunk_ends(written, shown):
    report = b"<testsuite><testcase name='t'><failure>%b</failure></testcase></testsuite>" % written
    for cut in range(1, len(report)):
        assert [test.message for test in read([report[:cut], report[cut:]]).failed_tests] == [shown]


PASSED, FAILED = "<testcase name='t'/>", "<testcase name='t'><failure/></testcase>"


@pytest.mark.parametrize(
    ("cases", "counts"),
    [
        ("<testcase name='a' status='disabled'/><testcase name='b' status='run' result='skipped'/>", (0, 0)),
        (PASSED * 3, (1, 0)),
        (PASSED * 2 + FAILED, (1, 1)),
        (FAILED * 2 + PASSED, (1, 1)),
        (f"<testsuite>{FAILED}</testsuite>" * 2, (2, 2)),
        ("<testcase/>" * 2, (2, 0)),
    ],
)
def test_a_disabled_test_is_not_counted_and_a_rerun_counts_once(cases, counts):
    tally = read(junit(cases))
    assert (tally.tests, tally.failures) == counts


def test_a_collection_error_is_named_by_its_file_and_gives_its_cause():
    error = "<error message='collection failure'>a.py:1: in module\n    import b\nE   ImportError: b</error>"
    [test] = read(junit(f"<testcase classname='' name=''>{error}</testcase>")).failed_tests
    assert (test.name, test.message) == ("a.py", "ImportError: b")
