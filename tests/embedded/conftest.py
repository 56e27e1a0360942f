import pytest

from retinue.embedded import Stack


@pytest.fixture
def stack_at():
    """Makes stacks, and stops their services after the test."""
    made = []

    def make(home, say=print):
        made.append(Stack(home, say))
        return made[-1]

    yield make
    for stack in made:
        stack.down()
