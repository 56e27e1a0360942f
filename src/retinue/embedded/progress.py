"""Progress in a few plain lines, which read as well in a log as in a terminal."""

from collections.abc import Callable


class ProgressPrinter:
    """Reports "25%", "50%", "75%" and "100%", as the amounts added reach those shares of `total`."""

    def __init__(self, total: int, report: Callable[[str], None]) -> None:
        self._total = max(total, 1)
        self._report = report
        self._done = 0
        self._reported = 0

    def add(self, amount: int) -> None:
        """Counts `amount` as done, and reports if that completes another quarter."""
        self._done += amount
        quarters = min(4, 4 * self._done // self._total)
        if quarters > self._reported:
            self._reported = quarters
            self._report(f"{25 * quarters}%")
