"""Why the gateway has no reply for a request."""

from retinue.journal.errors import LONGEST_RETRY_AFTER, Failure

_NO_CREDIT = (b"insufficient_quota", b"billing_error")


class RequestRefused(Exception):
    """The gateway does not take the request. The program is told in its protocol's own form."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class ProviderError(Exception):
    """The provider answered with an error, or with no `status` did not finish its answer."""

    def __init__(
        self, message: str, status: int | None = None, body: bytes = b"", retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.body = status, body
        self.retry_after = retry_after and min(retry_after, LONGEST_RETRY_AFTER)

    @property
    def is_outage(self) -> bool:
        """Whether waiting is likely to help. Any other error is the program's to handle."""
        if self.status is None:
            return True
        return (self.status in (408, 409, 429) or self.status >= 500) and not any(n in self.body for n in _NO_CREDIT)

    def failure(self) -> Failure:
        """The form in which it goes on record."""
        return Failure(
            "ProviderError",
            str(self),
            retry_after=self.retry_after,
            is_outage=self.is_outage,
            maybe_billed=self.status is None,
        )
