"""What the model answers. Each agent makes its calls turn by turn, and then reports all that it was told."""

from retinue.testing import Call, Say


def speaker(ask):
    names = ("candidate", "rival", "program", "scribe", "mailer", "greeter", "asker")
    return next(name for name in names if name in ask.instructions)


def script(ask):
    agent, name = speaker(ask), ask.prompt
    mails = [Call("send", to=f"{name} 1"), Call("send", to=f"{name} 2")]
    turns = {
        "program": mails,
        "mailer": mails,
        "candidate": mails,
        "rival": mails,
        "scribe": [
            Call("write", file_path=f"{name}.txt", content=f"{name}\n"),
            Call("bash", command=f"echo {name} >> ledger.txt"),
            Call("bash", command="cat *.txt"),
        ],
        "greeter": [],
        "asker": [Call("ask_person", question="Which one?"), Call("receive", name="go")],
    }[agent]
    if ask.turn <= len(turns):
        return turns[ask.turn - 1]
    told = "; ".join(message["content"] for message in ask.body["messages"] if message["role"] in ("user", "tool"))
    return Say(told) if agent == "program" else told
