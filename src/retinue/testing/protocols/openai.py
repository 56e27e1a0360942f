"""What OpenAI's two protocols share."""

from abc import abstractmethod
from collections.abc import Mapping

from retinue.testing.protocols.base import Dialect, Offered, Refusal, count_tokens
from retinue.testing.protocols.cache import PromptCache, prefixes
from retinue.testing.protocols.strict import check_schema
from retinue.types.values import Json

_NOT_STRICT = ("allOf", "oneOf", "not", "if", "dependentRequired", "dependentSchemas", "uniqueItems")
_SMALLEST_CACHED = 1024
_CACHE_STEP = 128


class OpenAIDialect(Dialect):
    """Caches every request unasked, and bills no writing."""

    @abstractmethod
    def _items(self) -> list[Json]: ...

    def input_tokens(self) -> int:
        """Those of the conversation. Tools are free."""
        return count_tokens(self._items())

    def use_cache(self, cache: PromptCache) -> tuple[int, int]:
        """Reads the longest prefix that an earlier request had, in whole steps."""
        digests = prefixes([self.body["model"], self.body.get("tools"), repr(self.answer_format())], self._items())
        read = sum(
            count_tokens(item) for item, prefix in zip(self._items(), digests, strict=True) if cache.read(prefix)
        )
        for prefix in digests:
            cache.write(prefix)
        return read // _CACHE_STEP * _CACHE_STEP if read >= _SMALLEST_CACHED else 0, 0

    def check(self, headers: Mapping[str, str]) -> None:
        """Adds the rules for schemas."""
        super().check(headers)
        for offered in filter(None, (*self.tools(), self.answer_format())):
            check_schema(offered, _NOT_STRICT, all_required=True, recursion=True)

    def error(self, refusal: Refusal) -> Json:
        """OpenAI's body of an error."""
        details = {"message": refusal.message, "type": "invalid_request_error", "param": None, "code": refusal.code}
        return {"error": details}


def offered(described: dict[str, Json], schema_key: str) -> Offered:
    """Reads a function or an answer's format."""
    schema = described.get(schema_key) or {"type": "object"}
    return Offered(described.get("name", ""), schema, bool(described.get("strict")))
