"""Agreements on the stage, and the CLA check's verdict."""

import yaml

CLA = "cla/pullwright"


def agreement(**settings):
    """For `Stage.set_up(server=...)`."""
    return {"agreements": {"acme": {"version": "1", "text": "cla.md"} | settings}}


async def restart_with(stage, **settings):
    await stage.stop()
    file = stage.folder / "server.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | agreement(**settings)))
    await stage.start()


async def state(stage, number):
    return (await stage.states(number))[CLA]


async def summary(stage, number):
    return (await stage.checks(number))[CLA]["output"]["summary"]
