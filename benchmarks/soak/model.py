"""What the model answers. Each answer is made of what it was handed, so a wrong hand-over shows in the run's output."""

from judge import HINT

from retinue.testing import Ask, Call


def subject_of(ask: Ask) -> str:
    return ask.prompt.partition("\n")[0]


def answer(ask: Ask) -> object:
    subject = subject_of(ask)
    if "delegate" in ask.tools:
        clerks = [Call("delegate", agent="clerk", input=f"{subject}/{part}") for part in "ab"]
        return clerks if ask.turn == 1 else " + ".join(ask.news)
    if "pay" in ask.tools:
        return [Call("price", name=subject), Call("pay", name=subject, text=ask.news[-1]), ask.news[-1]][ask.turn - 1]
    if "bash" in ask.tools:
        return _keep_books(ask, subject.rpartition("/")[2])
    if "receive" in ask.tools:
        hints = str(ask.body["messages"]).count(HINT)
        return Call("receive", name="word") if ask.turn == 1 else f"{ask.news[0]} with {hints} hint"
    return ask.prompt.partition("\n")[2] + "!"


def _keep_books(ask: Ask, book: str) -> object:
    """A command that does not come to its `ok` has been undone, as on a full disk, and is given again."""
    commands = [f"echo {book}{page} >> {book}; sleep 0.2; echo . >> {book}" for page in "12"]
    commands = ["cat a b | tr -d '\\n'"] if book == "read" else commands
    results = [message["content"].strip() for message in ask.body["messages"] if message["role"] == "tool"]
    done = [result.removesuffix("ok") for result in results if result.endswith("ok")]
    if len(done) < len(commands):
        return Call("bash", command=f"set -e; {commands[len(done)]}; echo ok")
    return done[-1] or "kept"
