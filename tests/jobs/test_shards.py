"""How test files are divided, and what a job may say in its outputs."""

import random

import pytest

from bot.jobs.artifacts.timings import TimedTest
from bot.jobs.inputs.file_split import divide, seconds_by_file
from bot.jobs.masking import Masker
from bot.jobs.results.job_outputs import read_outputs
from bot.model.runs import Part


@pytest.mark.parametrize("seed", range(20))
def test_every_file_goes_to_one_shard_and_no_shard_is_a_file_ahead_of_another(seed):
    chance = random.Random(seed)
    seconds = {f"{n}.py": 1 + chance.expovariate(0.01) for n in range(chance.randint(1, 40))}
    shares = divide(list(seconds), seconds, chance.randint(2, 12))
    assert all(shares) and sorted(name for share in shares for name in share) == sorted(seconds)
    loads = [sum(map(seconds.get, share)) for share in shares]
    assert max(loads) - min(loads) <= max(seconds.values())


def test_files_with_no_time_are_spread_evenly():
    assert list(map(len, divide("abcdef", {"a": 0, "gone": 100}, 3))) == [2, 2, 2]


@pytest.mark.parametrize(
    ("name", "file", "found"),
    [
        ("tests.unit.dot_test.DotTest.test_a[0.5]", "", "tests/unit/dot_test.py"),
        ("unit.dot_test.test_a", "", "tests/unit/dot_test.py"),
        ("DotTest.test_a", "tests/slow/dot_test.py", "tests/slow/dot_test.py"),
        ("com.acme.ScanTest.adds", "", "src/test/java/com/acme/ScanTest.java"),
        ("dot_test.test_a", "", None),
        ("__main__.DotTest.test_a", "", None),
    ],
)
def test_a_test_is_matched_to_the_one_file_that_it_can_be_in(name, file, found):
    files = ["tests/unit/dot_test.py", "tests/slow/dot_test.py", "src/test/java/com/acme/ScanTest.java"]
    assert seconds_by_file(files, [TimedTest(name, 2, file=file)] * 2) == ({found: 4} if found else {})


@pytest.mark.parametrize(
    ("written", "outputs"),
    [
        (b"\xef\xbb\xbfa=1\r\n\r\nb-c=x=y\r\na=\r\n", {"a": "", "b-c": "x=y"}),
        (b"token=a-long-secret", {"token": "***"}),
        (b"notes<<EOF\nx\nEOF\n", None),
        ("a=1".encode("utf-16"), None),
    ],
)
def test_outputs_are_lines_of_a_key_and_a_value(written, outputs):
    assert read_outputs(written, Masker(["a-long-secret"])) == outputs


async def test_a_shard_of_our_split_is_not_split_again_and_outputs_have_a_limit(launch):
    script = (
        'echo "[$TEST_TOTAL_SHARDS]" $(< "$PULLWRIGHT_TEST_FILES"); seq -f a=%g 999 > "$PULLWRIGHT_OUTPUT"'
    )
    result = await launch(script, part=Part("parent", 2, 3, files=("a.py", "b.py")))
    assert result.log_tail == "[] a.py b.py\n" and "up to 4,096 bytes" in result.reason
