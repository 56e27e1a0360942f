"""Connects to Temporal, or says why it cannot."""

import asyncio
import logging
from contextlib import suppress
from functools import cache
from typing import Any

from temporalio.client import Client
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

from retinue.settings import Settings
from retinue.types.errors import RetinueError


@cache
def _forward_core_logs() -> None:
    """Left alone, the SDK's Rust core writes its warnings to stdout, unmasked, and into the middle of `--json`."""
    core = LoggingConfig(LoggingConfig.default.filter, LogForwardingConfig(logging.getLogger("temporalio")))
    with suppress(RuntimeError):  # the process is a user's, and has a runtime already
        Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=core)))


async def connect(settings: Settings, **more: Any) -> Client:
    """A Temporal client for those settings. `more` goes to `Client.connect`."""
    options = await asyncio.to_thread(settings.temporal_options)
    _forward_core_logs()
    try:
        return await Client.connect(**options, **more)
    except (RuntimeError, ValueError) as error:
        raise RetinueError(
            f"Temporal cannot be reached at {options['target_host']} ({str(error)[:200]}). "
            "Check TEMPORAL_ADDRESS, or unset it to use the embedded server."
        ) from None
