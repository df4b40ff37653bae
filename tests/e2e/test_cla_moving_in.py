"""Imported signatures and other services' verdicts, as the check sees them."""

from datetime import UTC, datetime, timedelta

from tests.support.cla import restart_with, state, summary
from tests.support.controls import invoke, operate

RULES = "cla: {agreement: acme}"
OUTSIDE = """
cla:
  outside: {name: cla/google, app: google-cla}
  exempt: [colleague]
  signed_label: "cla: yes"
  unsigned_label: "cla: no"
"""


def import_text(stage, text, env=None):
    (file := stage.folder / "signers.csv").write_text(text)
    invoke(env or stage.environment, "cla", "import", file, "--agreement", "acme")


async def test_an_imported_login_is_bound_once_and_never_to_a_younger_account(stage):
    await stage.set_up(RULES)
    signed = datetime.now(UTC) - timedelta(days=30)
    stage.outsider.account.created_at -= 86400 * 365
    veteran, younger = await stage.open(), await stage.open(author=stage.colleague)
    rows = "User Name,Signed At,Revoked At\n" + "".join(
        f"{login},{signed.isoformat()},\n" for login in ("Outsider", "colleague", "gone", "acme")
    )
    import_text(stage, rows)
    await stage.settle()
    assert [await state(stage, one) for one in (veteran, younger)] == ["success", "failure"]

    stage.github.rename_user(stage.outsider, "renamed")
    stage.triager.account.created_at -= 86400 * 365
    stage.github.rename_user(stage.triager, "outsider")
    import_text(stage, rows)
    assert await state(stage, await stage.open(author=stage.triager)) == "failure"
    assert await state(stage, await stage.open()) == "success"
    listed = operate(stage, "cla", "list")
    assert [(row["id"], row["binding"]) for row in listed] == [
        (stage.outsider.id, "bound"), (None, "newer_account"), (None, "no_account"), (None, "no_account"),
    ]  # fmt: skip

    import_text(stage, rows.replace(",\n", f",{(signed + timedelta(days=1)).isoformat()}\n", 1))
    await stage.settle()
    assert await state(stage, veteran) == "failure"


async def test_a_list_imported_before_the_first_start_counts_for_the_first_version_only(stage):
    await stage.set_up(RULES, start=False)
    offline = {"PULLWRIGHT_DATA_DIR": stage.environment["PULLWRIGHT_DATA_DIR"]}
    logins = "".join(f"a-{number}\n" for number in range(450)) + "@outsider\n"
    import_text(stage, logins, offline)
    await stage.start()
    number = await stage.open()
    assert await state(stage, number) == "success"

    await restart_with(stage, version="2")
    import_text(stage, logins, offline)
    await stage.settle()
    assert "signed only an earlier version" in await summary(stage, number)
    await restart_with(stage, version="2", also_accepts=["1"])
    assert await state(stage, number) == "success"


async def test_while_a_login_cannot_be_looked_up_the_check_waits_and_then_clears_by_itself(stage):
    await stage.set_up(RULES)
    number = await stage.open()
    stage.github.faults.fail("POST", "/graphql", times=None, body_contains="repositoryOwner(")
    import_text(stage, "outsider\n")
    await stage.settle(failing=True)
    assert await state(stage, number) == "queued"
    assert "an imported signature" in await summary(stage, number)
    stage.github.faults.clear()
    await stage.settle()
    assert await state(stage, number) == "success"


async def test_an_outside_verdict_counts_only_from_the_named_app_and_only_as_success(stage):
    await stage.set_up(OUTSIDE)
    google, other = (
        stage.github.as_app(stage.github.add_app(slug), "acme") for slug in ("google-cla", "other")
    )
    number = await stage.open()
    head = await stage.head(number)

    async def verdict():
        await stage.settle()
        return await state(stage, number), await stage.labels(number) - {"size:S"}

    await other.set_check(stage.repo, head, "cla/google")
    await stage.maintainer.set_status(stage.repo, head, "cla/google", "success")
    await stage.maintainer.label(stage.repo, number, "cla: yes")
    assert await verdict() == ("queued", set())
    assert "`cla/google` from `google-cla` has not reported" in await summary(stage, number)
    for conclusion in ("neutral", "skipped", "failure"):
        await google.set_check(stage.repo, head, "cla/google", conclusion)
        assert await verdict() == ("failure", {"cla: no"})
    assert "cla: no" in await stage.say(stage.maintainer, number, '/remove-label "cla: no"')
    await google.set_check(stage.repo, head, "cla/google")
    assert await verdict() == ("success", {"cla: yes"})

    head = await stage.push(number, {"b": "b\n"})
    assert await verdict() == ("queued", set())
    await google.set_status(stage.repo, head, "cla/google", "success")
    assert await verdict() == ("success", {"cla: yes"})
    assert await state(stage, await stage.open(author=stage.colleague)) == "success"


async def test_an_admins_override_shows_its_reason_and_holds_for_one_commit(stage):
    await stage.set_up(OUTSIDE)
    number = await stage.open()
    await stage.say(stage.maintainer, number, "/override cla/pullwright trust me")
    assert await state(stage, number) == "queued"
    await stage.say(stage.admin, number, "/override cla/pullwright signed on paper")
    assert "Overridden by `@admin`: `signed on paper`" in await summary(stage, number)
    assert "cla: yes" in await stage.labels(number)
    await stage.push(number, {"b": "b\n"})
    await stage.settle()
    assert await state(stage, number) == "queued"
