"""A loop on Anthropic's own client. Its arguments: the prompt, and `whole` or `stream`."""

import sys

from anthropic import Anthropic
from shop import pay

prompt, mode = sys.argv[1:]
client, history = Anthropic(), [{"role": "user", "content": prompt}]
schema = {"type": "object", "properties": {"invoice": {"type": "string"}}, "required": ["invoice"]}
request = {"model": "claude-haiku-4-5", "max_tokens": 1000, "tools": [{"name": "pay", "input_schema": schema}]}

while True:
    if mode == "stream":
        with client.messages.stream(messages=history, **request) as stream:
            message = stream.get_final_message()
    else:
        message = client.messages.create(messages=history, **request)
    if not (calls := [block for block in message.content if block.type == "tool_use"]):
        break
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": pay(**call.input)} for call in calls]
    history += [{"role": "assistant", "content": message.content}, {"role": "user", "content": results}]

print("".join(block.text for block in message.content))
