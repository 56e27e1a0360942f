"""What the tests of streaming share: a reader, and a model that stops in the middle of its reply."""

import asyncio

from retinue.testing import Slowly


def held_at(words, hold, reply):
    """The reply, token by token. Once the model has written those words, it calls `hold`."""
    return Slowly(reply, lambda written: words in written and hold())


def texts(items, kind="text"):
    """What a reader of those items holds at their end, for each call."""
    held = {}
    for item in items:
        call = item.task_key, item.attempt, item.call
        if item.type == "discard":
            held.pop(call, None)
        elif item.type == kind:
            held[call] = held.get(call, "") + item.text
    return held


class Listener:
    """Reads `client.stream` in the background."""

    def __init__(self, lab, run, key=None, **options):
        self.items = []

        async def read():
            async for item in lab.client.stream(run, key, **options):
                self.items.append(item)

        async def start():
            return asyncio.create_task(read())

        self._lab, self._reading = lab, lab.call(start())

    def finish(self):
        """Waits for the end of the stream."""

        async def wait():
            await asyncio.wait_for(self._reading, 90)

        self._lab.call(wait())
        return self

    def text(self, kind="text"):
        return "|".join(texts(list(self.items), kind).values())

    def of_type(self, kind):
        return [item for item in self.items if item.type == kind]
