"""The world model's encoder as the start of the agent's network."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class SharedEncoder:
    """One set of weights in two layers, which take turns to hold the newest.

    The agent works on its own copy, so its updates never disturb the dream that it learns in.
    """

    of_model: Any
    of_agent: Any

    def pass_to_agent(self) -> None:
        self.of_agent.set_weights(self.of_model.get_weights())

    def pass_to_model(self) -> None:
        """A frozen copy has nothing new to pass."""
        if self.of_agent.trainable:
            self.of_model.set_weights(self.of_agent.get_weights())
