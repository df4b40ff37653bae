"""JUnit XML, read as a stream so that no report can fill the memory."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from xml.parsers import expat

from bot.jobs.artifacts.timings import MAX_TIMED, TimedTest
from bot.jobs.masking import Masker
from bot.jobs.results.places import Checkout
from bot.jobs.results.xml_text import as_utf8, without_colours
from bot.model.runs import FailedTest

MAX_FAILED_TESTS = 50
_MAX_DEPTH = 64
_MAX_NAMES = 1000
_LONGEST_TAG = 4 << 20
_LONGEST_TRACE = 256 * 1024
_MAX_REMEMBERED = 50_000
_NOT_RUN = {"notrun", "disabled", "skipped", "ignored", "suppressed"}
# Maven groups thousands with commas, and absltest writes short times with an exponent.
_SECONDS = re.compile(r"[0-9]{1,7}(,[0-9]{3})?(\.[0-9]{0,30})?([eE]-[0-9]{1,2})?")
# What Go and pytest give as the message when the cause is only in the trace.
_VAGUE_MESSAGES = ("", "Failed", "collection failure")


class BrokenReport(Exception):
    pass


@dataclass
class Tally:
    tests: int = 0
    """How many tests ran. Skipped and disabled tests are not counted, and a re-run counts once."""
    failures: int = 0
    failed_tests: list[FailedTest] = field(default_factory=list)
    unnamed_failures: int = 0
    """How many more failures the suites declare than their cases show, beside `failures`."""


class _Reader:
    def __init__(
        self, tally: Tally, checkout: Checkout, masker: Masker, report: str, times: list[TimedTest]
    ) -> None:
        self._times = times
        self._tally, self._checkout, self._masker, self._report = tally, checkout, masker, report
        self._has_failed: dict[int, bool] = {}
        """For each test that has run in the current suite, by the hash of its name."""
        self._open: list[str] = []
        self._names: set[str] = set()
        self._case: dict[str, str] = {}
        self._skipped = False
        self._message: str | None = None
        self._trace = ""
        self._cases_failed = self._failure_tags = 0
        self._declared_failed = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if not self._open and tag not in ("testsuite", "testsuites"):
            raise BrokenReport("it does not start with <testsuites> or <testsuite>")
        self._names.update((tag, *attributes))
        if len(self._open) > _MAX_DEPTH or len(self._names) > _MAX_NAMES:
            raise BrokenReport("it is nested too deeply, or has too many kinds of element")
        if tag == "testcase":
            self._case, self._message, self._trace = attributes, None, ""
            self._skipped = any(attributes.get(key, "").lower() in _NOT_RUN for key in ("status", "result"))
        elif tag in ("failure", "error") and self._open[-1] == "testcase":
            self._message = self._message or attributes.get("message", "")
            self._failure_tags += 1
        elif tag == "skipped":
            self._skipped = True
        elif tag in ("testsuite", "testsuites"):
            self._has_failed.clear()
            counts = (attributes.get(key, "") for key in ("failures", "errors"))
            declared = sum(int(count) for count in counts if re.fullmatch("[0-9]{1,9}", count))
            self._declared_failed = max(self._declared_failed, declared)
        self._open.append(tag)

    def text(self, text: str) -> None:
        if self._open[-1] in ("failure", "error") and len(self._trace) < _LONGEST_TRACE:
            self._trace += text

    def end(self, tag: str) -> None:
        self._open.pop()
        if tag == "testcase" and (self._message is not None or not self._skipped):
            self._count()
        if not self._open and not self._cases_failed:
            # A suite that crashed may give a count and no cases.
            self._tally.failures += self._declared_failed
            self._tally.tests = max(self._tally.tests, self._tally.failures)
        elif not self._open:
            self._tally.unnamed_failures += max(0, self._declared_failed - self._failure_tags)

    def _count(self) -> None:
        """Count a case that ran. Cases of one name in one suite are attempts at one test.

        A later pass does not undo a failure, since two different tests can share a name.
        """
        if len(self._has_failed) >= _MAX_REMEMBERED or not self._case.get("name"):
            self._has_failed.clear()
        test = hash(tuple(map(self._case.get, ("file", "line", "classname", "name"))))
        self._tally.tests += test not in self._has_failed
        if not self._has_failed.setdefault(test, False) and self._message is not None:
            self._has_failed[test] = True
            self._fail(self._message)
        if len(self._times) < MAX_TIMED and (seconds := _SECONDS.fullmatch(self._case.get("time", ""))):
            name, file = (
                self._shown(self._name()[:2000])[:300],
                self._shown(self._case.get("file", "")[:2000])[:300],
            )
            self._times.append(
                TimedTest(name, float(seconds[0].replace(",", "")), self._message is not None, file)
            )

    def _name(self) -> str:
        return ".".join(filter(None, (self._case.get("classname"), self._case.get("name"))))

    def _fail(self, message: str) -> None:
        self._cases_failed += 1
        self._tally.failures += 1
        if len(self._tally.failed_tests) >= MAX_FAILED_TESTS:
            return
        trace = without_colours(self._trace)
        path, line = self._checkout.place(self._case, trace, self._report)
        if message in _VAGUE_MESSAGES:
            # pytest marks the lines that state the error with an E.
            message = "\n".join(re.findall(r"^E {3}(.*)", trace, re.M)) or trace.strip() or message
        self._tally.failed_tests.append(
            FailedTest(
                self._shown(self._name() or path or "(unnamed)")[:300],
                self._shown(message)[:1500],
                path and self._masker.mask_text(path),
                line,
            )
        )

    def _shown(self, text: str) -> str:
        return self._masker.mask_text(without_colours(text)).strip()


def _refuse_doctype(*_: object) -> None:
    raise BrokenReport("it has a DOCTYPE, which JUnit XML does not need")


def read_report(
    chunks: Iterable[bytes],
    tally: Tally,
    checkout: Checkout,
    masker: Masker,
    name: str = "",
    times: list[TimedTest] | None = None,
) -> None:
    """Add one report to the tally, and its tests to `times`. `name` is the report's own path."""
    reader = _Reader(tally, checkout, masker, name, [] if times is None else times)
    parser, fed = expat.ParserCreate("utf-8"), 0
    parser.buffer_text = True
    parser.StartElementHandler = reader.start
    parser.EndElementHandler = reader.end
    parser.CharacterDataHandler = reader.text
    parser.StartDoctypeDeclHandler = _refuse_doctype
    try:
        for chunk in as_utf8(chunks):
            parser.Parse(chunk if fed else chunk.lstrip(), False)
            fed += len(chunk)
            if fed - parser.CurrentByteIndex > _LONGEST_TAG:
                raise BrokenReport(f"one tag is longer than {_LONGEST_TAG >> 20} MiB")
        parser.Parse(b"", True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise BrokenReport(str(error)) from None
