"""A loop on OpenAI's client. Its arguments: the prompt, `chat` or `responses`, and `whole`, `stream` or `stored`."""

import json
import sys

from openai import OpenAI
from shop import pay

prompt, protocol, mode = sys.argv[1:]
client, history = OpenAI(), [{"role": "user", "content": prompt}]
schema = {"type": "object", "properties": {"invoice": {"type": "string"}}, "required": ["invoice"]}


def chat():
    request = {"model": "gpt-5", "tools": [{"type": "function", "function": {"name": "pay", "parameters": schema}}]}
    while True:
        if mode == "stream":
            with client.chat.completions.stream(messages=history, **request) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(messages=history, **request).choices[0].message
        if not message.tool_calls:
            return message.content
        history.append(message.to_dict())
        for call in message.tool_calls:
            result = pay(**json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": result})


def responses():
    request = {"model": "gpt-5", "tools": [{"type": "function", "name": "pay", "parameters": schema, "strict": False}]}
    while True:
        if mode == "stream":
            with client.responses.stream(input=history, **request) as stream:
                response = stream.get_final_response()
        else:
            response = client.responses.create(input=history, **request)
        if not (calls := [item for item in response.output if item.type == "function_call"]):
            return response.output_text
        history.extend(item.to_dict() for item in response.output)
        if mode == "stored":
            history.clear()
            request["previous_response_id"] = response.id
        for call in calls:
            result = pay(**json.loads(call.arguments))
            history.append({"type": "function_call_output", "call_id": call.call_id, "output": result})


print(chat() if protocol == "chat" else responses())
