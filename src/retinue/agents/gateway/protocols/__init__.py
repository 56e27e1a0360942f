"""The three protocols. The gateway translates between none of them, and keeps the fields that it does not know."""

from retinue.agents.gateway.protocols.base import WireProtocol
from retinue.agents.gateway.protocols.chat import ChatProtocol
from retinue.agents.gateway.protocols.messages import MessagesProtocol
from retinue.agents.gateway.protocols.responses import ResponsesProtocol

PROTOCOLS: dict[str, WireProtocol] = {
    protocol.route: protocol for protocol in (ChatProtocol(), ResponsesProtocol(), MessagesProtocol())
}
"""By their routes."""
