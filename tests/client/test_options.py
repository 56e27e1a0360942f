"""Start options travel by name, so a name that one layer lacks would be dropped without an error."""

import pytest

from retinue.cli.options import RerunFlags, StartFlags
from retinue.client.options import RerunOptions, StartOptions, stored_options
from retinue.console.api.actions import ForkBody, RerunBody, StartBody
from retinue.types.messages import RunOptions


@pytest.mark.parametrize(
    ("given", "accepted"),
    [
        (StartFlags(), StartOptions),
        (StartBody(team="any"), StartOptions),
        (RerunFlags(), RerunOptions),
        (RerunBody(), RerunOptions),
        (ForkBody(), RerunOptions),
    ],
)
def test_the_client_knows_each_option_of_the_command_line_and_the_console(given, accepted):
    assert given.options().keys() <= accepted.__optional_keys__


def test_each_stored_option_can_be_given_to_the_client():
    given = {"model": "m", "models": {"a": "n"}, "outputs": {"k": 1}, "refresh": True, "budget": 5}
    stored = stored_options(
        given | {"id": "x", "workdir": "w", "labels": {"a": "b"}, "default_model": "not the caller's to set"}
    )
    assert stored.model_dump(exclude_defaults=True).keys() == RunOptions.model_fields.keys() - {
        "outputs_by",
        "default_model",
        "latest_at",
        "frozen_source",
        "focus",
    }
