"""Errors whose text is written for the user."""


class RetinueError(Exception):
    """Something the user can put right. The message says what, where and how; the CLI prints no traceback."""
