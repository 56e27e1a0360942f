"""Connects to Temporal, or says why it cannot."""

import asyncio
from typing import Any

from temporalio.client import Client

from retinue.model.errors import RetinueError
from retinue.settings import Settings


async def connect(settings: Settings, **more: Any) -> Client:
    options = await asyncio.to_thread(settings.temporal_options)
    try:
        return await Client.connect(**options, **more)
    except (RuntimeError, ValueError) as error:
        raise RetinueError(
            f"Temporal cannot be reached at {options['target_host']} ({str(error)[:200]}). "
            "Check TEMPORAL_ADDRESS, or unset it to use the embedded server."
        ) from None
