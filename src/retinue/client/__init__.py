"""The typed client, which the CLI and the console use too."""

from retinue.client.analysis import AnalysisMethods
from retinue.client.control import ControlMethods
from retinue.client.integrity import IntegrityMethods
from retinue.client.schedules import ScheduleMethods
from retinue.client.start import StartMethods


class Client(StartMethods, ControlMethods, AnalysisMethods, IntegrityMethods, ScheduleMethods):
    """Works on the project in a folder: `async with Client() as client`.

    Wherever a method takes `run`, that is a run's id or `"last"`. Errors that the caller can put right are
    `RetinueError`s.
    """
