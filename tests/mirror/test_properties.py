"""Random work on both sides, judged by a model that shares no code with the mirror."""

import ast
import random
import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.config.mirror.transforms import Markers, Replace
from bot.mirror import MirrorError, Refusal, Stage
from bot.mirror.content import Irreversible
from bot.mirror.transforms.replacing import Replacer
from bot.mirror.transforms.stripping import Stripper
from tests.mirror.world import FILES

# No rule forbids the first, so only stripping and `internal_only` keep it in.
HIDDEN, FORBIDDEN = "planted-secret", "corp.example"
SEEDS = 40
BLOCKS = re.compile(r"^.*BEGIN-INTERNAL(?s:.*?)END-INTERNAL.*\n", re.MULTILINE)


def text_of(value):
    return value[1] if isinstance(value, tuple) else value


def modelled_export(files):
    public = {}
    for path, value in files.items():
        if not path.startswith("corp/"):
            text = BLOCKS.sub("", text_of(value))
            text = text.replace("corp.widgets", "widgets") if path.endswith(".py") else text
            public[re.sub("^lib/", "src/", path)] = (value[0], text) if isinstance(value, tuple) else text
    return public


def private_parts(files):
    blocks = sorted(block for value in files.values() for block in BLOCKS.findall(text_of(value)))
    return blocks, {path: value for path, value in files.items() if path.startswith("corp/")}


def surroundings(files):
    """For each block, the public lines before and after it."""
    found = {}
    for text in map(text_of, files.values()):
        for block in BLOCKS.finditer(text):
            before, after = BLOCKS.sub("", text[: block.start()]), BLOCKS.sub("", text[block.end() :])
            found[block[0]] = before.splitlines()[-1:], after.splitlines()[:1]
    return found


class History:
    def __init__(self, world, seed):
        self.world, self.random, self.count = world, random.Random(seed), 0
        self.open, self.imported, self.leaks = [], [], []

    def word(self):
        self.count += 1
        return f"w{self.count}x"

    def edit(self, files, folder, line):
        """One random change, and the text that it adds."""
        path = self.random.choice([p for p in sorted(files) if not p.startswith((".github", "corp", "leak"))])
        kind = self.random.choice(["insert"] * 4 + ["new", "rename", "mode", "delete line", "delete"])
        text = text_of(files[path])
        pieces = re.findall(rf"{BLOCKS.pattern}|.*\n", text, re.MULTILINE)
        at = self.random.randrange(len(pieces) + 1)
        if kind == "insert":
            return {path: "".join([*pieces[:at], line, *pieces[at:]])}, line
        if kind == "mode":
            return {path: text if isinstance(files[path], tuple) else ("100755", text)}, ""
        if kind == "delete line" and len(pieces) > 3:
            return {path: "".join(pieces[:at] + pieces[at + 1 :])}, ""
        if kind == "rename":
            return {path: None, f"{folder}/{self.word()}.py": text}, ""
        if kind == "delete" and len(files) > 6:
            return {path: None}, ""
        return {f"{folder}/{self.word()}.py": line + "".join(f"{self.word()}\n" for _ in range(4))}, line

    def internal_work(self):
        word = self.word()
        block = f"# BEGIN-INTERNAL\n{HIDDEN} {word}\n# END-INTERNAL\n"
        files, _ = self.edit(
            self.world.internal.files(), "lib", self.random.choice([f"corp.widgets.{word}\n", block])
        )
        extra = self.random.choice([f"corp/{word}", f"/other/{word}"])
        self.world.internal.commit({**files, extra: HIDDEN}, f"Work {word}\n\n{block}\nTicket: {HIDDEN}")

    def leak_or_mend(self):
        if self.leaks:
            self.world.internal.commit({self.leaks.pop(): "mended\n"})
        else:
            self.leaks.append(f"leak{self.word()}")
            self.world.internal.commit(
                {self.leaks[0]: self.random.choice([FORBIDDEN, f"BEGIN-INTERNAL\n{HIDDEN}"])}
            )

    def open_pull(self):
        files, line = self.edit(self.world.public.files(), "src", f"widgets.{self.word()}\n")
        files |= {f".github/{self.word()}": "ci\n"} if self.random.random() < 0.3 else {}
        self.open.append((self.world.pull(self.count, files), line))
        self.word()

    def import_pull(self):
        if not self.open:
            self.open_pull()
        pull, line = self.open.pop(self.random.randrange(len(self.open)))
        before = self.world.internal.files()
        try:
            self.world.mirror.import_pull(pull)
        except MirrorError as error:
            assert error.kind in (Refusal.CONFLICT, Refusal.ROUND_TRIP) or (error.retryable and self.leaks)
            assert HIDDEN not in error.public_reason
            assert self.world.internal.files() == before
            return
        after = self.world.internal.files()
        assert private_parts(after) == private_parts(before)
        assert surroundings(after) == surroundings(before)
        assert any(line in text_of(value) for value in modelled_export(after).values())
        self.imported.append(pull)

    def drift(self):
        if self.leaks:
            return
        path = self.random.choice([".github/", "src/"]) + self.word()
        self.world.public.commit({path: f"{path}\n"})
        self.world.mirror.absorb()
        assert (path.replace("src/", "lib/") in self.world.internal.files()) == path.startswith("src/")

    def export(self):
        try:
            self.world.open(self.random.choice(["cache", "replica"])).export()
        except MirrorError as error:
            assert (error.kind, bool(self.leaks)) == (Refusal.LEAK, True)
            return
        shared = {
            path: value
            for path, value in self.world.public.files().items()
            if not path.startswith(".github/")
        }
        assert shared == modelled_export(self.world.internal.files())


@pytest.mark.parametrize("seed", range(6))
def test_two_sided_histories_keep_the_round_trip_and_leak_nothing(empty, seed):
    history = History(empty.start(FILES), seed)
    acts = [history.internal_work, history.import_pull] * 3 + [history.open_pull, history.export] * 2
    for _ in range(30):
        history.random.choice([*acts, history.leak_or_mend, history.drift])()
    if history.leaks:
        history.leak_or_mend()
    history.export()

    assert history.imported
    for pull in history.imported:
        assert empty.mirror.stage(pull.number, pull.commit) == Stage.LANDED
        assert {
            path for path in empty.public.files(pull.commit) if ".github" in path
        } <= empty.public.files().keys()
    published = empty.public.everything()
    assert HIDDEN not in published
    assert FORBIDDEN not in published
    empty.public.git("fsck", "--strict")
    empty.internal.git("fsck", "--strict")


LINES = st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"\n"])


@given(st.lists(LINES | st.just(b"<<\nsecret\n>>\n"), max_size=12), st.lists(LINES, max_size=12))
def test_any_edit_keeps_every_stripped_block_or_is_refused(old, edited):
    stripper = Stripper(Markers(begin="<<", end=">>"))
    old, edited = b"".join(old), b"".join(edited)
    assert stripper.backward(old, stripper.forward(old)) == old
    try:
        merged = stripper.backward(old, edited)
    except Irreversible:
        assert b"secret" in old
        return
    assert stripper.forward(merged) == edited
    assert merged.count(b"secret") == old.count(b"secret")


RULES = [("X", ""), ("\nX", ""), ("X\n", ""), ("\nX\n", "\n"), ("a\nX\n", "a\n"), ("aX", "b"), ("X\nX", "b")]
PIECES = st.lists(st.sampled_from(["a", "a\n", "b\n", "\n", "X", "X\n"]), max_size=10).map("".join)


@given(st.sampled_from(RULES), PIECES)
def test_a_replace_gives_back_the_file_for_an_edit_at_a_distance(rule, text):
    replacer = Replacer(Replace(internal=rule[0], public=rule[1]))
    old = f"first\nsecond\n{text}".encode()
    edited = replacer.forward(old).replace(b"first", b"changed\nand longer")
    assert replacer.backward(old, edited) == old.replace(b"first", b"changed\nand longer")


class Program:
    """Functions with private calls in them, and what a contributor does to their public lines."""

    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0
        self.functions = [[self.line("def f{}():"), *self.body()] for _ in range(4)]

    def line(self, form):
        self.count += 1
        return form.format(self.count)

    def body(self):
        forms = ["    step{}()"] * 3 + ["    log()", "    x += 1"]
        return [
            *(self.line(self.random.choice(forms)) for _ in range(self.random.randint(1, 5))),
            "    done()",
        ]

    def text(self, functions=None):
        return "\n".join("".join(f"{line}\n" for line in lines) for lines in functions or self.functions)

    def with_private_calls(self, form):
        functions = [list(lines) for lines in self.functions]
        for lines in self.random.sample(functions, 2):
            lines.insert(self.random.randint(1, len(lines)), self.line(form))
        return self.text(functions)

    def change(self, kind):
        index = self.random.randrange(len(self.functions))
        lines = self.functions[index]
        start, end = sorted(self.random.sample(range(1, len(lines) + 1), 2))
        if kind == "reorder":
            self.functions.insert(self.random.randrange(4), self.functions.pop(index))
        elif kind == "wrap":
            lines[start:end] = [self.line("    with lock{}:"), *(f"    {line}" for line in lines[start:end])]
        elif kind == "split":
            lines[start:start] = ["    rest()", "", self.line("def part{}():")]
        elif kind == "append":
            self.functions.insert(index + 1, [self.line("def new{}():"), *self.body()])
        else:
            del self.functions[index]


def private_calls(source):
    """In order: each private call, its function, and the statements before and after it."""
    found = []
    for function in ast.parse(source).body:
        lines = [None, *(ast.unparse(statement) for statement in function.body), None]
        found += [
            (line, function.name, lines[index - 1], lines[index + 1])
            for index, line in enumerate(lines)
            if line and line.startswith("private")
        ]
    return found


def merges_cleanly(folder, *versions):
    for name, text in zip("abc", versions, strict=True):
        (folder / name).write_text(text)
    done = subprocess.run(
        ["git", "merge-file", "--stdout", *"abc"], cwd=folder, capture_output=True, text=True
    )
    return None if done.returncode else done.stdout


def is_in_place(before, after):
    """A call stays beside a statement that it had, and leaves its function only with both, in a split."""
    return len(before) == len(after) and all(
        was[0] == now[0]
        and (
            was[2] == now[2] or was[3] == now[3]
            if was[1] == now[1]
            else now[1].startswith("part") and was[2:] == now[2:]
        )
        for was, now in zip(before, after, strict=True)
    )


@pytest.mark.parametrize("kind", ["reorder", "wrap", "split", "append", "delete"])
@pytest.mark.parametrize("hidden_by", ["strip", "replace"])
def test_private_text_keeps_its_place_and_no_more_is_refused_than_by_a_merge(tmp_path, kind, hidden_by):
    if hidden_by == "strip":
        step, form = Stripper(Markers(begin="<<", end=">>")), "    # <<\n    private{}()\n    # >>"
    else:
        step, form = Replacer(Replace(internal="\n    private()", public="")), "    private()"
    outcomes = set()
    for seed in range(SEEDS):
        program = Program(seed)
        old, base = program.with_private_calls(form), program.text()
        program.change(kind)
        edited = program.text()
        try:
            result = step.backward(old.encode(), edited.encode())
        except Irreversible:
            outcomes.add("refused")
            merged = merges_cleanly(tmp_path, old, base, edited)
            assert merged is None or not is_in_place(private_calls(old), private_calls(merged)), seed
            continue
        outcomes.add("placed")
        assert step.forward(result).decode() == edited
        assert is_in_place(private_calls(old), private_calls(result)), seed
    assert "placed" in outcomes
