"""A program that runs a Copybara file, and prints the calls that it makes as JSON.

Copybara's functions only record their arguments here. The file can reach nothing but the files that it loads.
A dynamic transform is then run once, with a `ctx` that records calls too and tells nothing about a change.
This is a process of its own, so that a limit on time or memory can end it, and it imports nothing of the bot.
"""

import ast
import json
import re
import resource
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import starlark

MAX_FILE_BYTES = 2**20
MAX_MEMORY_BYTES = 2**30

# Those that only Google has are included, so that a workflow which does not use them still converts.
_MODULES = (
    "archive authoring buildozer compression core credentials datetime folder format git go hashing hg html "
    "http leakr metadata npm patch piper python random re2 remotefiles rust service toml xml"
)
_PRELUDE = """
functions_ = []

def function_(impl, params = {}):
    call = record_("a function", call_stack(), [], {})
    # A file that has been loaded is frozen, and this list with it.
    if is_running_():
        functions_.append((call["$call"], impl, dict(params)))
    return call

def numbers_():
    return [one[0] for one in functions_]

def try_(index):
    _, impl, params = functions_[index]
    names = "run success new_path write_path set_message add_label add_text_before_labels".split()
    impl(struct(
        params = params,
        console = struct(info = print, progress = print, verbose = print, warn = print),
        has_label_ = recorder_("ctx.find_label"),
        **{name: recorder_("ctx." + name) for name in names}
    ))

def plain_(value):
    if type(value) in ("list", "tuple"):
        return [plain_(item) for item in value]
    if type(value) == "dict" and "$text" in value:
        return value["$text"]
    if type(value) == "dict":
        return {str(key): plain_(item) for key, item in value.items()}
    if type(value) == "function":
        return function_(value)
    return value

def recorder_(name):
    return lambda *args, **kwargs: record_(name, call_stack(), plain_(args), plain_(kwargs))

def reverse_(transformations):
    return [recorder_("core.reverse")(one) for one in reversed(transformations)]

# A glob is a list of calls, which `+` joins.
def glob(*args, **kwargs):
    return [recorder_("glob")(*args, **kwargs)]

def minus_(left, right):
    return [recorder_("-")(left, right)] if type(left) == "list" else left - right

def type_(value):
    if type(value) == "list" and value and is_call_(value[0]) and value[0].get("$glob"):
        return "glob"
    return OWN_TYPE_ if is_call_(value) else type(value)

# A call's record stands for a value of Copybara's. It can be passed on, but nothing may depend on its looks.
OWN_TYPE_ = "a type of Copybara's"
PLAIN_TYPES_ = "NoneType bool dict float function glob int list string struct tuple".split()

def is_call_(value):
    return type(value) == "dict" and "$call" in value

def unknown_():
    fail("this needs a value that is known only when Copybara runs")

def known_(value):
    if is_call_(value):
        unknown_()
    if type(value) in ("dict", "list", "tuple"):
        for item in value.values() if type(value) == "dict" else value:
            known_(item)
    return value

def equal_(left, right):
    for one, other in ((left, right), (right, left)):
        if one == OWN_TYPE_ and other not in PLAIN_TYPES_:
            unknown_()
        if other:
            known_(one)
    return left == right

def among_(item, items):
    if item == OWN_TYPE_:
        return any([equal_(item, one) for one in items])
    return known_(item) in (known_(items) if is_call_(items) else items)

def str(value):
    return "%s" % (known_(value),)

def repr(value):
    return "%r" % (known_(value),)

def print(*args, **kwargs):
    pass

def new_author(author_string):
    return {"$call": None, "$text": author_string}
"""
_TOKEN = re.compile(
    r"""\#.*|\t|(?<![\w.])(?:type(?=\()|core\.main_config_path\b)
    |(?P<raw>\b[rR])?(?P<quote>\"\"\"|'''|"|')(?P<text>(?:\\[\s\S]|[^\\])*?)(?P=quote)""",
    re.VERBOSE,
)
_FRAME = re.compile(r"^  \* (.+):(\d+), in ", re.MULTILINE)
_OWN = {"reverse": "reverse_", "dynamic_transform": "function_"}
_SKIP = "core.fail_with_noop"
_RESPELLED = {"\t": " " * 8, "type": "type_", "core.main_config_path": "unknown_()"}
_RETURN_NONE = ("ctx.write_path", "ctx.set_message", "ctx.add_label", "ctx.add_text_before_labels")
_OPERATORS = {
    ast.Sub: b"minus_",
    ast.Eq: b"equal_",
    ast.NotEq: b"not equal_",
    ast.In: b"among_",
    ast.NotIn: b"not among_",
}
_OPERATOR = re.compile(rb"(?:#.*|[\s)\\])*+(-|[=!]=|in|not +in)")
_LOAD = re.compile(rb"""(?m)^load *\((?:#.*|"[^"]*"|'[^']*'|[^)])*+""")


def _respelled(found: re.Match[str]) -> str:
    """Respell a token that this interpreter reads differently from Copybara's."""
    if found["raw"] and re.search(r"""\\['"]""", found["text"]):
        return json.dumps(found["text"], ensure_ascii=False) + "\\\n" * found["text"].count("\n")
    return _RESPELLED.get(found[0], found[0])


def _label_tests(test: ast.expr) -> list[ast.Attribute]:
    """Find the calls of `find_label` in a condition that ask only whether the label is there."""
    if isinstance(test, ast.BoolOp):
        return [found for value in test.values for found in _label_tests(value)]
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _label_tests(test.operand)
    callee = test.func if isinstance(test, ast.Call) else None
    return [callee] if isinstance(callee, ast.Attribute) and callee.attr == "find_label" else []


def _formatted(node: ast.AST) -> list[ast.expr]:
    """Return the values that `%` or `format` puts into a text."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "format":
        values = [one.value if isinstance(one, ast.Starred) else one for one in node.args]
        return [*values, *(one.value for one in node.keywords)]
    if isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.Mod):
        return [node.right if isinstance(node, ast.BinOp) else node.value]
    return []


def _with_own_calls(source: str) -> str:
    """Turn operators into calls of the prelude, and mark tests for a label. Lines keep their numbers.

    Globs can be subtracted and lists cannot, and a call's record must be neither compared nor formatted.
    """
    raw = source.encode()
    # Python allows no plain argument after a named one, as `load` does.
    tree = ast.parse(_LOAD.sub(lambda found: found[0].replace(b"=", b","), raw).decode())
    starts = [0, 0, *(found.end() for found in re.finditer(b"\n", raw))]
    edits: list[tuple[int, int, int, bytes]] = []
    """Each has an offset, a length, a rank that puts outer calls before inner ones, and the new text."""

    def end(node: ast.expr) -> int:
        return starts[node.end_lineno or 0] + (node.end_col_offset or 0)

    def wrap(node: ast.expr, function: bytes) -> None:
        edits.append((starts[node.lineno] + node.col_offset, 0, len(edits), b"(%s(" % function))
        edits.append((end(node), 0, -1, b"))"))

    for node in ast.walk(tree):
        for value in _formatted(node):
            wrap(value, b"known_")
        if isinstance(node, ast.BinOp | ast.Compare):
            operator = node.op if isinstance(node, ast.BinOp) else node.ops[0]
            if function := _OPERATORS.get(type(operator)):
                if not (found := _OPERATOR.match(raw, end(node.left))):
                    raise SyntaxError("an operator is split over lines", ("", node.lineno, 0, ""))
                wrap(node, function)
                edits.append((found.start(1), len(found[1]), 0, b","))
        for callee in _label_tests(node.test) if isinstance(node, ast.If) else ():
            edits.append((end(callee) - len(callee.attr), len(callee.attr), 0, b"has_label_"))
    pieces, done = [], 0
    for offset, length, _, text in sorted(edits):
        pieces += [raw[done:offset], text]
        done = offset + length
    return b"".join([*pieces, raw[done:]]).decode()


def _read(path: Path) -> str:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path.name} is larger than 1 MiB")
    raw = path.read_bytes()
    try:
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeError:
        raise ValueError(f"{path.name} is not in UTF-8; save it as UTF-8") from None
    if "\0" in text:
        raise ValueError(f"{path.name} is not in UTF-8, or is not text; save it as UTF-8")
    return re.sub(r"\r\n?", "\n", text)


class Interpreter:
    def __init__(self, root: Path) -> None:
        self.calls: list[dict[str, Any]] = []
        self._label: Any = None
        """The arguments for which `ctx.find_label` finds something."""
        self._looks_inside = False
        """Whether a file could tell the stand-in for `ctx` from the real one."""
        self._root, self._loaded = root, dict[Path, starlark.FrozenModule | None]()
        extensions = starlark.LibraryExtension
        self._globals = starlark.Globals.extended_by([extensions.StructType, extensions.CallStack])

    def _record(self, name: str, stack: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        file, line = [frame for frame in _FRAME.findall(stack) if frame[0] != "prelude"][-1]
        self.calls.append({"name": name, "file": file, "line": int(line), "args": args, "kwargs": kwargs})
        if name == _SKIP:
            raise ValueError(f"{_SKIP} stops every change")
        if name == "ctx.find_label":
            return (args, kwargs) == self._label
        if name in _RETURN_NONE:
            return None
        return {"$call": len(self.calls) - 1, "$glob": name in ("glob", "-")}

    def _attempt(self, module: starlark.FrozenModule, index: int, label: Any) -> tuple[list[Any], Any]:
        """Run a function on a change that has one label or none. Return its calls, and any error."""
        start, self._label = len(self.calls), label
        try:
            module.call("try_", index)
        except starlark.StarlarkError as error:
            return self.calls[start:], error
        return self.calls[start:], None

    def _fault(self, module: starlark.FrozenModule, index: int, function: dict[str, Any]) -> Any:
        """Give a function's record the calls that it makes, or return where and why they could vary."""
        start = len(self.calls)
        calls, error = self._attempt(module, index, None)
        if error:
            failure = _failure(error, function["file"])
            used = re.search(r"has no attribute `(\w+)`", failure["error"])
            cause = failure["error"].removeprefix("fail: ")
            return failure, f"uses `{used[1]}`, which has no equivalent" if used else f"fails: {cause}"
        if self._looks_inside:
            return function, "cannot be checked where `hasattr`, `getattr` or `dir` is used"
        for asked in (call for call in calls if call["name"] == "ctx.find_label"):
            label = asked["args"], asked["kwargs"]
            others = self._attempt(module, index, label)[0]
            later = others[others.index(asked) + 1 :]
            if [call["name"] for call in later if call["name"] in ("ctx.find_label", _SKIP)] != [_SKIP]:
                return asked, f"does something else for a label than {_SKIP}; that has no equivalent"
        function["kwargs"]["calls"] = [{"$call": start + offset} for offset in range(len(calls))]
        return None

    def _try_functions(self, module: starlark.FrozenModule) -> None:
        """Run a file's dynamic transforms. It is frozen by now, so they see the values that Copybara's do."""
        for index, number in enumerate(cast(list[int], module.call("numbers_"))):
            if fault := self._fault(module, index, function := self.calls[number]):
                function["kwargs"]["calls"] = [{"$call": len(self.calls)}]
                self.calls.append(
                    {**fault[0], "name": "a dynamic transform", "args": [fault[1]], "kwargs": {}}
                )

    def _resolve(self, label: str, beside: Path) -> Path:
        name = label.replace(":", "/").lstrip("/") + ".bara.sky"
        path = ((self._root if label.startswith("//") else beside.parent) / name).resolve()
        if not path.is_relative_to(self._root):
            raise ValueError(f"`{label}` is outside {self._root}; --config-root names the top of the tree")
        return path

    def run(self, path: Path) -> starlark.FrozenModule:
        if path in self._loaded:
            if (loaded := self._loaded[path]) is None:
                raise ValueError(f"{path.name} loads itself")
            return loaded
        self._loaded[path] = None
        source, prelude = _TOKEN.sub(_respelled, _read(path)), _PRELUDE
        module, dialect = starlark.Module(), starlark.Dialect.extended()
        starlark.parse(str(path), source, dialect)
        try:
            source = _with_own_calls(source)
        except SyntaxError as error:
            raise ValueError(f"line {error.lineno} of {path.name} cannot be read: {error.msg}") from None
        self._looks_inside |= bool(re.search(r"(?<![\w.])((has|get)attr\b|dir\s*\()", source))
        for name in _MODULES.split():
            used = {
                one: f'recorder_("{name}.{one}")' for one in re.findall(rf"\b{name}\s*\.\s*(\w+)", source)
            }
            used |= _OWN if name == "core" else {}
            prelude += f"{name} = struct(**{{{', '.join(f'{key!r}: {one}' for key, one in used.items())}}})\n"
        module.add_callable("record_", self._record)
        module.add_callable("is_running_", lambda: self._loaded[path] is None)
        starlark.eval(module, starlark.parse("prelude", prelude, dialect), self._globals)
        loader = starlark.FileLoader(lambda label: self.run(self._resolve(label, path)))
        starlark.eval(module, starlark.parse(str(path), source, dialect), self._globals, loader)
        frozen = self._loaded[path] = module.freeze()
        self._try_functions(frozen)
        return frozen


def _failure(error: Exception, file: str) -> dict[str, Any]:
    """Find the cause and its line in the interpreter's report, which nests if a loaded file failed."""
    text = str(error)
    places = re.findall(r"^\s*(?:\* |--> )(/.+?):(\d+)(?::\d+$|, in )", text, re.MULTILINE)
    nested = len(re.findall(r"^\s*--> ", text, re.MULTILINE)) > 1
    file, line = (re.findall(r"--> (/.+?):(\d+)", text) if nested else places[::-1] or [(file, 1)])[0]
    causes = re.findall(r"^(?:(?:error|\w+Error): )+(?!Traceback)(.*)", text, re.MULTILINE)
    return {"file": file, "line": int(line), "error": causes[-1] if causes else text}


def main(file: str, root: str) -> None:
    with suppress(ValueError, OSError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    interpreter = Interpreter(Path(root))
    try:
        interpreter.run(Path(file))
    except (starlark.StarlarkError, ValueError, OSError) as error:
        json.dump(_failure(error, file), sys.stdout)
    else:
        json.dump({"calls": interpreter.calls}, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
