"""What the client returns and `--json` prints. New fields may be added; none is removed."""

from retinue.inspection.views.administration import FiringsView, ScheduleView, TokenView
from retinue.inspection.views.base import Usage, View
from retinue.inspection.views.calls import CallView, HintView, Message, TaskDetail
from retinue.inspection.views.events import EventView, SentMessage, StreamItem
from retinue.inspection.views.files import AppliedChanges, ArtifactView, FileChange, FileChanges
from retinue.inspection.views.reviews import EarlierCall, ReviewDetail, ReviewRound, ReviewView
from retinue.inspection.views.runs import Forecast, RunInput, RunStatus, RunSummary, RunView
from retinue.inspection.views.tasks import (
    AttemptView,
    TaskContent,
    TaskEntry,
    TaskPage,
    TaskSummary,
    TaskView,
    WaitView,
)

__all__ = [
    "AppliedChanges",
    "ArtifactView",
    "AttemptView",
    "CallView",
    "EarlierCall",
    "EventView",
    "FileChange",
    "FileChanges",
    "FiringsView",
    "Forecast",
    "HintView",
    "Message",
    "ReviewDetail",
    "ReviewRound",
    "ReviewView",
    "RunInput",
    "RunStatus",
    "RunSummary",
    "RunView",
    "ScheduleView",
    "SentMessage",
    "StreamItem",
    "TaskContent",
    "TaskDetail",
    "TaskEntry",
    "TaskPage",
    "TaskSummary",
    "TaskView",
    "TokenView",
    "Usage",
    "View",
    "WaitView",
]
