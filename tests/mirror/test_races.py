import itertools
import shutil
import signal
import subprocess
import sys

import pytest

from bot.git import Repository
from bot.mirror import ImportState, MirrorError, Refusal
from tests.mirror.test_lfs import TRACKED, objects, stored
from tests.mirror.test_pull_requests import EXPORT, land
from tests.mirror.world import World


class Died(BaseException):
    pass


def assert_landed_once(world, pull):
    assert world.internal.git("log", "--format=%s", "--grep=Pullwright-Import", "main") == "Improve widgets"
    assert world.public.git("log", "--merges", "--format=%P", "main").split()[1:] == [pull.commit]
    assert [landed.head for landed in world.landings()] == [pull.commit]


def before_push(monkeypatch, rival, times=1):
    """Runs `rival` between the mirror's fetch and its push."""
    attempt, state = Repository.attempt, {"left": times, "inside": False}

    def racing(self, *args, **options):
        if args[0] == "push" and state["left"] and not state["inside"]:
            state.update(left=state["left"] - 1, inside=True)
            rival()
            state["inside"] = False
        return attempt(self, *args, **options)

    monkeypatch.setattr(Repository, "attempt", racing)


def test_dying_after_any_step_that_writes_ends_in_one_import_and_one_export(world, monkeypatch):
    pull, attempt = world.pull(1, {"a": "a\n", ".github/b": "b\n"}), Repository.attempt
    for fatal in itertools.count():
        trial = world.root / str(fatal)
        for name in ("public.git", "internal.git"):
            shutil.copytree(world.root / name, trial / name)
        copy, steps = World(trial), itertools.count()

        def dying(self, *args, fatal=fatal, steps=steps, **options):
            done = attempt(self, *args, **options)
            if args[0] in ("init", "fetch", "unpack-objects", "push", "update-ref") and next(steps) == fatal:
                raise Died
            return done

        with monkeypatch.context() as patch:
            patch.setattr(Repository, "attempt", dying)
            try:
                copy.land(pull)
                break
            except Died:
                pass
        copy.land(pull)
        assert_landed_once(copy, pull)
    assert fatal > 10


@pytest.mark.parametrize("export_to", ["branch", "pull_request"])
def test_dying_at_any_push_ends_in_one_squash_with_its_tag_and_lfs_object(world, monkeypatch, export_to):
    world.internal.commit(TRACKED | {"w.bin": stored(world.internal, b"w")}, "Add w")
    world.internal.git("tag", "-a", "v1", "-m", "One", world.internal.commit({"a": "a\n"}, "Add a"))
    attempt = Repository.attempt

    def export(copy):
        if copy.mirror.export().proposal:
            land(copy.public, EXPORT, "merge")
            copy.mirror.export()

    for fatal in itertools.count():
        trial = world.root / str(fatal)
        for name in ("public.git", "internal.git"):
            shutil.copytree(world.root / name, trial / name)
        copy, pushes = World(trial), itertools.count()
        copy.configure(squash=True, tags="v*", export_to=export_to)

        def dying(self, *args, fatal=fatal, pushes=pushes, **options):
            if args[0] == "push" and next(pushes) == fatal:
                raise Died
            done = attempt(self, *args, **options)
            if args[0] == "push" and next(pushes) == fatal:
                raise Died
            return done

        with monkeypatch.context() as patch:
            patch.setattr(Repository, "attempt", dying)
            try:
                export(copy)
                break
            except Died:
                pass
        export(copy)
        subjects = copy.public.git("log", "--no-merges", "--format=%s", "--all").splitlines()
        assert sorted(subjects) == ["Export 2 changes", "Initial export"]
        assert copy.public.refs().keys() == {"refs/heads/main", "refs/tags/v1"}
        assert (copy.public.files("v1"), objects(copy.public)) == (copy.public.files(), {b"w"})
    assert fatal >= 6


def test_a_killed_process_leaves_a_cache_that_works(world):
    pull = world.pull(1, {"a": "a\n"})
    world.mirror.import_pull(pull)
    hook = world.public.hook("pre-receive", f"kill -9 $(cat {world.root}/pid); exit 1")
    script = f'echo $$ >pid; exec "{sys.executable}" -m bot mirror export mirror.yaml --cache-dir cache'
    assert subprocess.run(["sh", "-c", script], cwd=world.root).returncode == -signal.SIGKILL
    hook.unlink()
    (ref,) = world.root.glob("cache/*/public.git/refs/seen/refs/heads/main")
    ref.with_suffix(".lock").touch()
    world.mirror.export()
    assert_landed_once(world, pull)


def test_an_import_that_loses_a_race_starts_again_on_the_new_tip(world, monkeypatch):
    pull = world.pull(1, {"a": "a\n"})
    before_push(monkeypatch, lambda: world.internal.commit({"rival": "r\n"}))
    world.land(pull)
    assert world.public.files().keys() >= {"a", "rival"}
    assert_landed_once(world, pull)


def test_two_replicas_import_and_export_once(world, monkeypatch):
    pull, other = world.pull(1, {"a": "a\n"}), world.open("other")
    before_push(
        monkeypatch, lambda: (other.import_pull(pull), other.export(), world.internal.commit({"b": "b\n"}))
    )
    assert world.mirror.import_pull(pull).state == ImportState.ALREADY_DONE
    before_push(monkeypatch, other.export)
    world.mirror.export()
    assert len(world.public.subjects()) == 3
    assert_landed_once(world, pull)


def test_a_direct_push_during_an_export_is_not_overwritten(world, monkeypatch):
    world.internal.commit({"a": "a\n"})
    before_push(monkeypatch, lambda: world.public.commit({"direct": "d\n"}, "Direct"))
    with pytest.raises(MirrorError, match="drift"):
        world.mirror.export()
    assert world.public.subjects()[-1] == "Direct"


def test_a_branch_that_never_rests_is_a_retryable_error(world, monkeypatch):
    pull, counter = world.pull(1, {"a": "a\n"}), itertools.count()
    before_push(monkeypatch, lambda: world.internal.commit({"/busy": str(next(counter))}), times=5)
    with pytest.raises(MirrorError, match="5 attempts") as caught:
        world.mirror.import_pull(pull)
    assert (caught.value.kind, caught.value.retryable) == (Refusal.RACE, True)


def test_processes_can_share_a_cold_cache(world):
    pull = world.pull(1, {"a": "a\n"})
    command = [sys.executable, "-m", "bot", "mirror", "import", world.file, "--ref", pull.ref, "--pr", "1"]
    rivals = [subprocess.Popen([*command, "--cache-dir", world.root / "cache"]) for _ in range(3)]
    assert [rival.wait() for rival in rivals] == [0, 0, 0]
    world.mirror.export()
    assert_landed_once(world, pull)


def test_a_missing_repository_is_a_retryable_error(world):
    world.configure(internal={"url": "gone.git"})
    assert world.refused(Refusal.UNREACHABLE, world.mirror.export).retryable
