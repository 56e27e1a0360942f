"""The typed client, which the CLI and the console use too."""

from retinue.client.asking import Asking
from retinue.client.control import Control
from retinue.client.keeping import Keeping
from retinue.client.schedules import Schedules
from retinue.client.starting import Starting


class Client(Starting, Control, Asking, Keeping, Schedules):
    """Works on the project in a folder: `async with Client() as client`.

    Wherever a method takes `run`, that is a run's id or `"last"`. Errors that the caller can put right are
    `RetinueError`s.
    """
