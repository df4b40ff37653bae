"""Wakes this process's loops when there is new work, so that they need not wait for their next poll."""

import asyncio


class Wakeup:
    """Wakes every listening loop. Call it after making work due in the database."""

    def __init__(self) -> None:
        self._listeners: list[asyncio.Event] = []

    def listen(self) -> asyncio.Event:
        """Return a new event that every later call sets."""
        self._listeners.append(event := asyncio.Event())
        return event

    def __call__(self) -> None:
        for event in self._listeners:
            event.set()
