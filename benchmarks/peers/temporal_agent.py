"""Apart from its workflow, so that Temporal's sandbox does not build it again for every run."""

from pydantic_ai.durable_exec.temporal import TemporalDurability
from workload import make_agent

agent = make_agent("on_temporal", capabilities=[TemporalDurability()])
