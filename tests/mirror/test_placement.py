"""Where private text goes after an edit. In these tables `|` ends a line, and a line `@` is a block."""

import re

import pytest

from bot.config.mirror.transforms import Markers, Replace
from bot.mirror.content import Irreversible, PrivateText, Unplaced, survives
from bot.mirror.transforms.replacing import Replacer
from bot.mirror.transforms.stripping import Stripper

STRIPPER = Stripper(Markers(begin="<<", end=">>"))
TWINS = "def a():| x = 1| @| return x||def b():| x = 1| return x|"


def text(sketch):
    return re.sub(r"( *)@\|", r"\1# <<|\1audit()|\1# >>|", sketch).replace("|", "\n").encode()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a|b|@|c|d|", "new|b|@|c|"),
        ("a = 1|@|b = 2|", "a = 10|@|b = 2|"),
        ("def f(a):| @| go()|", "def f(a, b):| @| go()|"),
        ("def f():| bill()| @|", "def f():| bill()| @||def g():| return 2|"),
        ("def f():| one()| @| two()|", "def renamed():| one()| @| two()|"),
        ("def f():| one()| two()| @| three()|", "def f():| one()|def rest():| two()| @| three()|"),
        ("def f():| one()| @| two()|g|h|i|j|", "g|h|i|j|def f():| one()| @| two()|"),
        (TWINS, "def b():| x = 1| return x||def a():| x = 1| @| return x|"),
        (TWINS, f"def copy():| x = 1| return x||{TWINS}"),
        ("[a]|x|@|y|[b]|x|y|", "[b]|x|y|[a]|x|@|y|"),
        ("def f():| one()|| @|| two()|", "def f():| first()|| @|| second()|"),
    ],
)
def test_a_block_goes_where_its_neighbours_prove(old, new):
    assert STRIPPER.backward(text(old), STRIPPER.forward(text(new))) == text(new)


@pytest.mark.parametrize(
    ("old", "edited"),
    [
        ("a|@|b|", "a|between|b|"),
        ("a|@|", "a|appended|"),
        ("a|b|@|c|d|", "a|c|d|"),
        ("one()|@|two()|", "two()|one()|"),
        ("def f():| bill(card)| @|", "def f():| return bill(card)|"),
        ("def f():| bill(card)| @|", "def f():| bill(card)| return|"),
        ("x = f(a)|@|y = 2|", "x = f(a,|y = 2|b)|"),
        ("def f():| one()| @| two()|", "def f():| with lock:|  one()|  two()|"),
        ("def f():| one()|| @|| two()|", "def f():| with lock:|  one()|||  two()|"),
        ("def f():| one()| @| two()|", "def f():| one()|def g():| two()|"),
        (TWINS, "def b():| x = 1| return x|"),
        ("def pay():| a()| b()| done()| @||x:| done()|", "def other():| c()| done()||x:| done()|"),
        ("a|@|b|c|@|d|", "c|d|a|b|"),
        ("a = 1|@|", "a = 1"),
    ],
)
def test_a_block_whose_place_is_in_doubt_is_refused(old, edited):
    with pytest.raises(Unplaced):
        STRIPPER.backward(text(old), text(edited))


def replacer(internal, public):
    groups = {"x": r"\w+"} if "${x}" in internal else {}
    return Replacer(Replace(internal=text(internal).decode(), public=text(public).decode(), groups=groups))


@pytest.mark.parametrize(
    ("internal", "public", "old", "new"),
    [
        (", key=K", "", "a|go(1, key=K)|b|", "new|go(1, key=K)|more|b|"),
        (", key=K", "", "go('a', 5, key=K)|", "go('longer', 90, key=K)|"),
        ("| corp", "", "v = 1|{| junit| corp|}|", "v = 2|{| mock| junit| corp|}|"),
        ("|corp|", "|", "a|b|corp|c|", "a|more|b|corp|c|"),
        ("wrap(${x})", "${x}", "a = wrap(b)|", "a = wrap(b)|c = d|"),
        ("init()|corp()|", "init()|", "init()|corp()|a|init()|", "init()|corp()|new|a|init()|"),
        ("corp|lib", "lib", "a|corp|lib|b|", "edited|corp|lib|b|c|corp|lib|"),
        ("corp.lib", "lib", "corp.lib.go('lib', 1)|", "corp.lib.go('lib', 2)|"),
        ("import corp.lib", "import lib", "import corp.lib|a|", "import os|a|"),
        ("\r|", "|", "a\r|b\r|c\r|", "edited\r|c\r|"),
    ],
)
def test_replaced_text_stays_through_an_edit(internal, public, old, new):
    step = replacer(internal, public)
    assert step.backward(text(old), step.forward(text(new))) == text(new)


@pytest.mark.parametrize(
    ("internal", "public", "old", "edited"),
    [
        (", key=K", "", "a|go(1, key=K)|", "a|"),
        (", key=K", "", "go(1, key=K)|", "go(max(1))|"),
        (", key=K", "", "go(1, key=K)|", "stop(1)|"),
        (", key=K", "", "a|", "go(1, key=K)|"),
        ("| corp", "", "{| junit| corp|}|", "{|}|"),
        ("wrap(${x})", "${x}", "a = wrap(b)|", "a = c|"),
        ("open(a, key=K)", "open(a)", "f = open(a, key=K)|", "f = open(a, 'w')|"),
        ("one|corp|two", "one|two", "one|corp|two|", "one|between|two|"),
    ],
)
def test_an_edit_that_would_drop_replaced_text_is_refused(internal, public, old, edited):
    with pytest.raises(Irreversible):
        replacer(internal, public).backward(text(old), text(edited))


def test_the_proof_wants_every_private_text_in_order_and_beside_a_line_that_it_had():
    first, second = PrivateText(b"1", b"a", b"b"), PrivateText(b"2", b"c", b"d")
    assert survives([first, second], [first._replace(after=b"edited"), second])
    for harmed in ([first], [second, first], [first, PrivateText(b"2", b"x", b"y")]):
        assert not survives([first, second], harmed)
