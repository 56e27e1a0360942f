"""How values enter Temporal's history: as plain JSON, as a reference to a snapshot if large, encrypted with a key."""

import copy
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Self

from pydantic import BaseModel
from temporalio import converter as c
from temporalio.api.common.v1 import Payload
from temporalio.api.failure.v1 import Failure
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from retinue.storage.keyring import Keyring
from retinue.storage.store import Store
from retinue.types.errors import RetinueError
from retinue.types.messages import REFUSED, SHARD_MARK, SNAPSHOT_METADATA, VerbatimMessage, WorkflowMessage
from retinue.types.values import INLINE_BYTES, decode, encode, from_json, to_json

_JSON = b"json/plain"
_ENCRYPTED = b"binary/encrypted"
_MARK = "retinue"
_RUN_INLINE_BYTES = 256 * 2**10
"""A run's own input and result stay readable for plain clients up to this size."""


class _JsonConverter(c.EncodingPayloadConverter):
    """Unlike the SDK's, it keeps the order of keys, and takes half surrogate pairs."""

    @property
    def encoding(self) -> str:
        return _JSON.decode()

    def to_payload(self, value: Any) -> Payload:
        plain = value.model_dump(exclude_defaults=True) if isinstance(value, WorkflowMessage) else value
        try:
            data = encode(plain)
        except TypeError:
            data = encode(to_json(plain))
        metadata = {"encoding": _JSON} | ({_MARK: b"verbatim"} if isinstance(value, VerbatimMessage) else {})
        return Payload(metadata=metadata, data=data)

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        value = decode(payload.data)
        if isinstance(type_hint, type) and issubclass(type_hint, BaseModel):
            return type_hint.model_validate(value)
        return value if type_hint is None else from_json(type_hint, value)


class _PayloadConverter(c.CompositePayloadConverter):
    def __init__(self) -> None:
        defaults = c.DefaultPayloadConverter.default_encoding_payload_converters
        super().__init__(
            *(_JsonConverter() if isinstance(one, c.JSONPlainPayloadConverter) else one for one in defaults)
        )


class _FailureConverter(c.DefaultFailureConverter):
    """Where Retinue raises a failure to report one, its own stack says nothing. The record has the real traceback."""

    def to_failure(self, exception: BaseException, payload_converter: c.PayloadConverter, failure: Failure) -> None:
        super().to_failure(exception, payload_converter, failure)
        if isinstance(exception, ApplicationError) and exception.category == ApplicationErrorCategory.BENIGN:
            failure.stack_trace = ""


class _EncryptedFailureConverter(c.DefaultFailureConverterWithEncodedAttributes, c.WithSerializationContext):
    """Moves a failure's text into a payload, which the codec encrypts. A refusal must stay readable to its sender."""

    _plain = _FailureConverter()
    _has_sender = True

    def with_context(self, context: c.SerializationContext) -> Self:
        converter = copy.copy(self)
        if isinstance(context, c.ActivitySerializationContext):
            # What the other activities refuse is the workflow's own request, and they may quote a task's output.
            converter._has_sender = context.activity_type == "retinue.open"
        return converter

    def to_failure(self, exception: BaseException, payload_converter: c.PayloadConverter, failure: Failure) -> None:
        if self._has_sender and isinstance(exception, ApplicationError) and exception.type == REFUSED:
            self._plain.to_failure(exception, payload_converter, failure)
        else:
            super().to_failure(exception, payload_converter, failure)


class Codec(c.PayloadCodec, c.WithSerializationContext):
    """Swaps a large payload for a reference to a snapshot, and with a key encrypts the rest."""

    def __init__(self, store: Callable[[], Awaitable[Store]], keyring: Keyring) -> None:
        self._store, self._keyring = store, keyring
        self._run_id: str | None = None
        self._inline = _RUN_INLINE_BYTES

    def with_context(self, context: c.SerializationContext) -> Self:
        """A codec that knows which run a payload belongs to."""
        codec = copy.copy(self)
        codec._run_id, shard, _ = (getattr(context, "workflow_id", None) or "").partition(SHARD_MARK)
        if shard or isinstance(context, c.ActivitySerializationContext):
            codec._inline = INLINE_BYTES
        return codec

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        """Payloads as they go into the history."""
        return [await self._encode(payload) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        """Payloads as they were given."""
        return [await self._decode(payload) for payload in payloads]

    async def _encode(self, payload: Payload) -> Payload:
        if payload.metadata.get(_MARK) == b"verbatim":  # Temporal's tools print base64 if there is other metadata
            return Payload(metadata={"encoding": _JSON}, data=payload.data)
        if _MARK in payload.metadata:
            return payload
        if self._run_id and len(payload.data) > self._inline and payload.metadata.get("encoding") == _JSON:
            name = await (await self._store()).store_bytes(self._run_id, payload.data)
            reference = encode({"snapshot": name, "bytes": len(payload.data)})
            return Payload(metadata={"encoding": _JSON, _MARK: b"snapshot"}, data=reference)
        if self._keyring.key_id:
            metadata = {"encoding": _ENCRYPTED, _MARK: self._keyring.key_id.encode()}
            return Payload(metadata=metadata, data=self._keyring.encrypt(payload.SerializeToString()))
        return payload

    async def _decode(self, payload: Payload) -> Payload:
        mark = payload.metadata.get(_MARK, b"verbatim")
        if mark == b"verbatim":
            return payload
        if mark != b"snapshot":
            return Payload.FromString(self._keyring.decrypt(mark.decode(), payload.data))
        name = decode(payload.data)["snapshot"]
        if (body := (await (await self._store()).snapshot_bytes([name])).get(name)) is None:
            raise RetinueError(f"Snapshot {name} is not in the database. Its run was archived or forgotten.")
        if self._keyring.digester_of(name).digest(body) != name:
            raise RetinueError(f"Snapshot {name} was altered after it was stored. Run `retinue verify`.")
        # The codec server has no run. Its answers go to Temporal's tools, which must see no other metadata.
        source = {SNAPSHOT_METADATA: name.encode()} if self._run_id else {}
        return Payload(metadata={"encoding": _JSON, **source}, data=body)


def data_converter(store: Callable[[], Awaitable[Store]], keyring: Keyring) -> c.DataConverter:
    """What a Temporal client needs to read and write Retinue's payloads."""
    return c.DataConverter(
        payload_converter_class=_PayloadConverter,
        payload_codec=Codec(store, keyring),
        failure_converter_class=_EncryptedFailureConverter if keyring.key_id else _FailureConverter,
    )
