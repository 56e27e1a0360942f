"""What all messages share, and the envelope in which several local activities travel together."""

from pydantic import BaseModel, ConfigDict

from retinue.types.values import Json

SNAPSHOT_METADATA = "retinue.snapshot"
"""In the metadata of a payload that a workflow receives, this key names the snapshot that the payload was read from."""
REFUSED = "Refused"
"""The error type of a request that Retinue turned down."""
SUPERSEDED = "Superseded"
"""The error type by which a workflow learns that it was reset, and must start over as a rerun."""
MERGE_CONFLICT = "MergeConflict"
"""The error type for changes to files that were made side by side, and cannot be merged."""


class WorkflowMessage(BaseModel):
    """The base of all messages. One is encrypted if there is a key, and moved to a snapshot if it is large."""

    model_config = ConfigDict(defer_build=True)


class VerbatimMessage(WorkflowMessage):
    """A message that is never encrypted or moved to a snapshot: it holds no content, or never enters the history."""


class LocalCall(WorkflowMessage):
    """The part of `LocalCalls` that asks for one local activity, and then holds its answer."""

    name: str = ""
    value: Json = None
    """The argument, or the result."""
    error_type: str | None = None
    error: str = ""


class LocalCalls(VerbatimMessage):
    """From a workflow to the local activity `retinue.batch`: run these other local activities, in order."""

    calls: list[LocalCall]


class LocalAnswers(WorkflowMessage):
    """From `retinue.batch` to the workflow: the answer to each call, in order."""

    answers: list[LocalCall]
