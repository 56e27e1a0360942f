"""Wording that both `explain` and the command line use. Nothing here reads the record."""

import re

NOT_TAKEN_UP = "If that lasts, read the workers' logs: they need your RETINUE_KEY and Temporal namespace."
"""Advice for a run that stays pending though a worker is alive."""

_LIBRARY = re.compile(
    r"/(?:site-packages|python3[.\d]*|retinue/(?:"
    # The last four are in tracebacks that 0.1.0 stored.
    r"tasks|evals|agents|tools|journal|orchestration|definitions|formats|types|storage|execution|teams|model|audit))/"
)


def own_frames(traceback: str) -> str:
    """The frames of a traceback that are in the project's own code, without Retinue's and other libraries'."""
    frames = re.findall(r'(?m)^  (File "(.*?)", line .*(?:\n    .*)?)', traceback)
    return "\n".join(frame for frame, file in frames if not _LIBRARY.search(file))
