"""`Harness.replay`: an exported run as a test."""

import pytest
from lab import until

from retinue.testing import Call

TEAM = """
agents:
  - {name: clerk, instructions: "Be fair.\\nBe quick.", tools: [lookup], review: always}
steps:
  - {id: decide, agent: clerk, prompt: "Claim of ${{ input }}"}
  - {id: mail, tool: send_mail, input: {to: "${{ steps.decide }}"}}
output: ${{ steps.decide }}
"""


def script(ask):
    return Call("lookup", key="policy") if ask.turn == 1 else f"answer {ask.turn}"


def record(lab, folder):
    """The clerk's first answer is sent back, and its second is edited."""
    team, lab.model.script = lab.team(TEAM), script
    run = lab.start(team, "tea")
    first = lab.reviews(run)[0].review_id
    lab.do.decide(first, "revise", reason="Again.")
    second = until(lambda: [one for one in lab.do.reviews(run) if one.review_id != first])[0].review_id
    lab.do.decide(second, "approve", output="edited")
    assert lab.wait(run).output == "edited"
    export = lab.do.export(run, folder).path
    lab.reset()
    return team, export


def test_a_run_replays_with_no_model_no_tool_and_no_reviewer(lab, tmp_path):
    team, export = record(lab, tmp_path)
    lab.replay(export)
    lab.team(TEAM.replace("quick", "slow"), team)
    with pytest.raises(
        AssertionError, match=r"Task decide: Its model request turn.1 differs(.|\n)*-Be quick.*\n\+Be slow"
    ):
        lab.replay(export)
    assert (lab.model.asks, lab.marks("lookup"), lab.marks("mail")) == ([], [], [])


@pytest.mark.slow
def test_each_kind_of_difference_is_shown_in_another_database(lab, new_lab, tmp_path):
    team, export = record(lab, tmp_path)
    other = new_lab()
    other.start_ready_worker()
    for old, new, message in [
        ("Claim of", "Case of", r'\+.*"Case of tea"'),
        ("[lookup]", "[lookup, echo]", r'\+.*"echo"'),
        ('{to: "', '{to: "dear ', r'Task mail: Its call of send_mail is not on record(.|\n)*\+  "to": "dear edited"'),
        ("  - {id: mail", "# ", "Task mail: the recorded call of send_mail is no longer made"),
        ("output: ${{ steps.decide", "output: ${{ steps.mail", r'output differs(.|\n)*\+"sent to edited"'),
        ("output: ${{ steps.decide", "output: ${{ 1 / 0", "It fails, and succeeded on record"),
        (", review: always", "", "now needs none"),
        ('"}}\n', '"}, review: always}\n', "now needs a review"),
    ]:
        other.team(TEAM.replace(old, new), team)
        with pytest.raises(AssertionError, match=message):
            other.replay(export)
    other.team(TEAM, team)
    other.replay(export)
    assert (other.model.asks, other.marks("mail")) == ([], [])
