"""What the merge queue tests, lands and removes."""

import pytest

from tests.policy.queue_world import World


def src(*numbers):
    return [f"src/{number}.py" for number in numbers]


@pytest.mark.parametrize(
    ("faults", "story", "removed"),
    [
        ([], ["batch 1 2 3 4"], []),
        ([src(1)], ["batch 1 2 3 4", "split 1 2", "split 1", "repeat 1", "batch 2 3 4"], [1]),
        ([src(2)], ["batch 1 2 3 4", "split 1 2", "split 1", "repeat 2", "batch 3 4"], [2]),
        ([src(4)], ["batch 1 2 3 4", "split 1 2", "split 3", "repeat 4"], [4]),
        ([src(1, 3)], ["batch 1 2 3 4", "split 1 2", "split 3", "repeat 3", "batch 4"], [3]),
    ],
)
def test_a_failed_batch_is_split_and_only_the_culprit_leaves(faults, story, removed):
    world = World(faults=faults)
    world.ran()
    world.join_all(1, 2, 3, 4).settle()
    assert world.story == story
    assert [removal.number for removal in world.removed] == removed
    assert world.landed == [number for number in (1, 2, 3, 4) if number not in removed]


def test_a_lone_pull_request_on_an_unmoved_base_costs_no_run():
    world = World().join(1)
    world.ran(1)
    world.step()
    assert (world.landed, world.story) == ([1], [])
