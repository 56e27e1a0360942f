"""The providers' protocols, as the scripted model speaks them."""

from retinue.testing.protocols.base import Dialect
from retinue.testing.protocols.chat import ChatCompletions
from retinue.testing.protocols.messages import AnthropicMessages
from retinue.testing.protocols.responses import OpenAIResponses

DIALECTS: dict[str, type[Dialect]] = {
    "chat": ChatCompletions,
    "responses": OpenAIResponses,
    "messages": AnthropicMessages,
}
