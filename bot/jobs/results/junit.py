"""JUnit XML, read as a stream so that no report can fill the memory."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from xml.parsers import expat

from bot.jobs.masking import Masker
from bot.model.runs import FailedTest

MOST_FAILED_TESTS = 50
_MOST_DEPTH = 64
_MOST_NAMES = 1000
_LONGEST_TAG = 4 << 20
_LONGEST_TRACE = 256 * 1024
# pytest's and compilers' `path:12:`, and Python's `File "path", line 12`.
_PLACE = re.compile(r'^ {0,8}(?:File "([^"\n]{1,500})", line |([^\s:"]{1,500}\.\w{1,8}):)(\d{1,7})\b', re.M)


class BrokenReport(Exception):
    pass


@dataclass
class Tally:
    tests: int = 0
    """How many tests ran. Skipped tests are not counted."""
    failures: int = 0
    failed_tests: list[FailedTest] = field(default_factory=list)


def _in_repository(path: str, checkout: str) -> str | None:
    path = posixpath.normpath(path.partition(f"/github/{checkout}/")[2] or path)
    outside = path.startswith(("/", "..", "<")) or "-packages/" in path or path == "."
    return None if outside or len(path) > 500 else path


def _place(case: dict[str, str], trace: str, checkout: str) -> tuple[str | None, int | None]:
    """Where a test failed: the innermost frame in the repository, or else the place in the report."""
    for quoted, bare, number in reversed(_PLACE.findall(trace)):
        if path := _in_repository(quoted or bare, checkout):
            return path, max(1, int(number))
    line = case.get("line", "")
    path = _in_repository(case.get("file", ""), checkout)
    return path, max(1, int(line)) if path and re.fullmatch("[0-9]{1,7}", line) else None


class _Reader:
    def __init__(self, tally: Tally, checkout: str, masker: Masker) -> None:
        self._tally, self._checkout, self._masker = tally, checkout, masker
        self._open: list[str] = []
        self._names: set[str] = set()
        self._case: dict[str, str] = {}
        self._skipped = False
        self._message: str | None = None
        self._trace = ""
        self._cases_failed = 0
        self._declared_failed = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if not self._open and tag not in ("testsuite", "testsuites"):
            raise BrokenReport("it does not start with <testsuites> or <testsuite>")
        self._names.update((tag, *attributes))
        if len(self._open) > _MOST_DEPTH or len(self._names) > _MOST_NAMES:
            raise BrokenReport("it is nested too deeply, or has too many kinds of element")
        if tag == "testcase":
            self._case, self._message, self._trace = attributes, None, ""
            self._skipped = attributes.get("status") == "notrun"
        elif tag in ("failure", "error") and self._open[-1] == "testcase":
            self._message = self._message or attributes.get("message", "")
        elif tag == "skipped":
            self._skipped = True
        elif tag in ("testsuite", "testsuites"):
            counts = (attributes.get(key, "") for key in ("failures", "errors"))
            declared = sum(int(count) for count in counts if re.fullmatch("[0-9]{1,9}", count))
            self._declared_failed = max(self._declared_failed, declared)
        self._open.append(tag)

    def text(self, text: str) -> None:
        if self._open[-1] in ("failure", "error") and len(self._trace) < _LONGEST_TRACE:
            self._trace += text

    def end(self, tag: str) -> None:
        self._open.pop()
        if tag == "testcase":
            self._tally.tests += self._message is not None or not self._skipped
            if self._message is not None:
                self._fail(self._message or self._trace)
        if not self._open and not self._cases_failed:
            # A suite that crashed may give a count and no cases.
            self._tally.failures += self._declared_failed
            self._tally.tests = max(self._tally.tests, self._tally.failures)

    def _fail(self, message: str) -> None:
        self._cases_failed += 1
        self._tally.failures += 1
        if len(self._tally.failed_tests) < MOST_FAILED_TESTS:
            mask = self._masker.mask_text
            name = ".".join(filter(None, (self._case.get("classname"), self._case.get("name"))))
            path, line = _place(self._case, self._trace, self._checkout)
            self._tally.failed_tests.append(
                FailedTest(
                    mask(name)[:300] or "(unnamed)", mask(message).strip()[:1500], path and mask(path), line
                )
            )


def _refuse_doctype(*_: object) -> None:
    raise BrokenReport("it has a DOCTYPE, which JUnit XML does not need")


def read_report(chunks: Iterable[bytes], tally: Tally, checkout: str, masker: Masker) -> None:
    """Add one report to the tally. `checkout` is the name of the repository's folder."""
    reader, parser, fed = _Reader(tally, checkout, masker), expat.ParserCreate(), 0
    parser.buffer_text = True
    parser.StartElementHandler = reader.start
    parser.EndElementHandler = reader.end
    parser.CharacterDataHandler = reader.text
    parser.StartDoctypeDeclHandler = _refuse_doctype
    try:
        for chunk in chunks:
            parser.Parse(chunk if fed else chunk.lstrip(), False)
            fed += len(chunk)
            if fed - parser.CurrentByteIndex > _LONGEST_TAG:
                raise BrokenReport(f"one tag is longer than {_LONGEST_TAG >> 20} MiB")
        parser.Parse(b"", True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise BrokenReport(str(error)) from None
