"""Finds the file and line of the repository at which a test failed."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice

_MAX_FRAMES = 200
# pytest's, Go's and compilers' `path:12`, and Python's `File "path", line 12`. The innermost comes last.
_FRAME = re.compile(
    r'^[ \t]{0,40}(?:File "([^"\n]{1,500})", line |([^\s:"]{1,500}\.\w{1,8}):)(\d{1,7})\b', re.M
)
# JavaScript's and Java's `at function (path:12)`, and Vitest's arrow. The innermost comes first.
_AT_FRAME = re.compile(
    r"^[ \t]{0,40}(?:at|\u276f) (?:([^(\n]{0,300})\(|[\w.]{1,100} )?"
    r"(?:file://)?([^\s:(]{1,500}\.\w{1,8}):(\d{1,7})\b",
    re.M,
)
_BAZEL_ROOT = re.compile(r"^.*(?:\.runfiles|/execroot)/[^/]+/")
_DEPENDENCY = re.compile(r"-packages/|(^|/)node_modules/")


def _frames(trace: str) -> Iterator[tuple[str, str]]:
    """Yield the path and line of each frame of a trace, innermost first."""
    for function, path, line in _AT_FRAME.findall(trace):
        if path.endswith((".java", ".kt", ".scala")) and "/" not in path:
            # The JVM prints only the file's name. Its folders are the package of the class.
            path = "/".join([*function.rpartition("/")[2].split(".")[:-2], path])
        yield path, line
    # Go prints the innermost frame of a panic first.
    found = _FRAME.findall(trace)
    for quoted, bare, line in found if "\ngoroutine " in trace else reversed(found):
        yield quoted or bare, line


class Checkout:
    """The files of the tested commit, which are listed only once a test has failed."""

    def __init__(self, name: str, list_files: Callable[[], Iterable[str]]) -> None:
        self._root = f"/github/{name}/"
        self._list_files = list_files

    @cached_property
    def _by_name(self) -> Mapping[str, list[str]]:
        paths = defaultdict(list)
        for path in self._list_files():
            paths[posixpath.basename(path)].append(path)
        return paths

    def _find(self, printed: str, package: str, report: str) -> str | None:
        """Find the one file that a printed path means. The tests may have run in any folder."""
        rooted = _BAZEL_ROOT.sub("", printed[:1000])
        path = posixpath.normpath(rooted.partition(self._root)[2] or rooted)
        if path.startswith(("/", "..")) or _DEPENDENCY.search(path):
            return None
        namesakes = self._by_name.get(posixpath.basename(path), [])
        if path in namesakes and path != posixpath.normpath(printed):
            return path
        fitting = {each.removesuffix(path): each for each in namesakes if f"/{each}".endswith(f"/{path}")}
        # Go's class name ends in the test's folder, and a report often lies where the tests ran.
        likely = [at for at in fitting if f"/{package}/".endswith(f"/{at}") or report.startswith(at)]
        if likely:
            return fitting[max(likely, key=len)]
        return next(iter(fitting.values())) if len(fitting) == 1 else None

    def place(self, case: Mapping[str, str], trace: str, report: str) -> tuple[str | None, int | None]:
        """Return the innermost frame that is in the repository, or else the place that the case names."""
        frames = islice(dict.fromkeys(_frames(trace)), _MAX_FRAMES)
        for printed, line in (*frames, (case.get("file", ""), case.get("line", ""))):
            if printed and (path := self._find(printed, case.get("classname", ""), report)):
                return path, max(1, int(line)) if re.fullmatch("[0-9]{1,7}", line) else None
        return None, None
