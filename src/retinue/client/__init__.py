"""The typed client. The command line and the console use only its public methods.

`Client` is put together from one class for each topic, and each class has its own module.
"""

from retinue.client.administration import AdministrationMethods
from retinue.client.analysis import AnalysisMethods
from retinue.client.evals import EvalMethods
from retinue.client.files import FileMethods
from retinue.client.integrity import IntegrityMethods
from retinue.client.messages import MessageMethods
from retinue.client.notifications import NotificationMethods
from retinue.client.schedules import ScheduleMethods
from retinue.client.start import StartMethods
from retinue.client.streaming import StreamMethods
from retinue.client.teams import TeamMethods
from retinue.client.wrapping import WrapMethods


class Client(
    StartMethods,
    WrapMethods,
    MessageMethods,
    StreamMethods,
    AnalysisMethods,
    EvalMethods,
    FileMethods,
    IntegrityMethods,
    ScheduleMethods,
    TeamMethods,
    NotificationMethods,
    AdministrationMethods,
):
    """Works on the project in a folder: `async with Client() as client`.

    Wherever a method takes `run`, that is a run's id or `"last"`. Content comes masked, unless the method says
    otherwise or you pass `reveal=True`, which is recorded under the name `by`. Errors that the caller can put right
    are `RetinueError`s.
    """
