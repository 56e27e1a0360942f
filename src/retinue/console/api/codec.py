"""Temporal's codec server protocol, with which Temporal Web and the `temporal` command read payloads."""

import logging
from typing import Any, Literal

from fastapi import APIRouter

from retinue.client import Client
from retinue.console.access import ApiClient, OperatorOfAll
from retinue.types.errors import RetinueError

router = APIRouter(prefix="/codec", tags=["codec"])
log = logging.getLogger("retinue")


@router.post("/decode")
async def decode(payloads: dict[str, Any], client: ApiClient, user: OperatorOfAll) -> dict[str, Any]:
    """Decrypts payloads, and fetches large ones from their snapshots. Nothing is masked."""
    decoded = await _apply(client, "decode", payloads)
    log.info("%s had %d payloads decoded", user.name, len(decoded.get("payloads", ())))
    return decoded


@router.post("/encode")
async def encode(payloads: dict[str, Any], client: ApiClient, _: OperatorOfAll) -> dict[str, Any]:
    """Encrypts payloads, if `RETINUE_KEY` is set."""
    return await _apply(client, "encode", payloads)


async def _apply(client: Client, method: Literal["encode", "decode"], body: dict[str, Any]) -> dict[str, Any]:
    from google.protobuf import json_format
    from temporalio.api.common.v1 import Payloads

    try:
        payloads = json_format.ParseDict(body, Payloads(), ignore_unknown_fields=True).payloads
        changed = await getattr(client.payload_codec(), method)(payloads)
    except (json_format.ParseError, ValueError, KeyError, TypeError):
        raise RetinueError('These are not payloads. Send {"payloads": [{"metadata": ..., "data": ...}]}.') from None
    return dict(json_format.MessageToDict(Payloads(payloads=changed)))
