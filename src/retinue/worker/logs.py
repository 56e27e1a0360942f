"""Log lines: masked before any handler sees them, and written as text or JSON."""

import json
import logging
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from retinue.storage.masking import Masker


@contextmanager
def masked_logs(masker: Masker, only: tuple[str, ...] = ("",)) -> Iterator[None]:
    """Masks the records of all loggers, or of those whose names start with one of `only`.

    It acts where records are made, because some libraries write through handlers of their own.
    """
    make = logging.getLogRecordFactory()

    def make_masked(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make(*args, **kwargs)
        if record.name and record.name.startswith(only):
            try:
                message = record.getMessage()
            except Exception:  # `logging` would print the arguments as they are
                message = f"{record.msg!r} with {record.args!r}"
            record.msg, record.args = masker.text(message), ()
            if record.exc_info and record.exc_info[1]:
                record.exc_text = masker.text("".join(traceback.format_exception(record.exc_info[1])).rstrip())
                record.exc_info = None
            record.stack_info = record.stack_info and masker.text(record.stack_info)
        return record

    logging.setLogRecordFactory(make_masked)
    try:
        yield
    finally:
        logging.setLogRecordFactory(make)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Text from a model or a tool can neither drive the terminal nor pass for a line of its own."""
        text = super().format(record).replace("\n", "\n    ")
        return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        return json.dumps(line | ({"traceback": record.exc_text} if record.exc_text else {}))


def log_to_stderr(*, as_json: bool) -> None:
    """For a process that is all ours. Warnings and uncaught errors become log lines too."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if as_json else _TextFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    log = logging.getLogger("retinue")
    log.setLevel(logging.INFO)
    threading.excepthook = lambda crash: log.error("A thread crashed", exc_info=crash.exc_value)
    sys.unraisablehook = lambda crash: log.warning(crash.err_msg or "An error was ignored", exc_info=crash.exc_value)
