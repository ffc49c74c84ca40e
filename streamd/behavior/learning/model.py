"""The learned model of a scene's crowd."""

from dataclasses import dataclass

from streamd.behavior.agents.arrivals import ArrivalProcess
from streamd.behavior.agents.crowd import AgentBehavior
from streamd.behavior.agents.motion_priors import MotionPriors
from streamd.behavior.agents.plans import Planner
from streamd.behavior.learning.policy import Policy
from streamd.behavior.perception.perceiver import Perception
from streamd.errors import InputError


@dataclass(frozen=True, slots=True)
class Model:
    """Everything needed to simulate a scene: how agents arrive, perceive and move."""

    perception: Perception
    policy: Policy
    priors: MotionPriors
    planner: Planner
    arrivals: ArrivalProcess
    bounds: tuple[float, float, float, float]
    """Minimum x, minimum y, maximum x and maximum y of the training positions, in meters."""

    @property
    def behavior(self) -> AgentBehavior:
        """The parts of the model that move an agent."""
        return AgentBehavior(
            self.perception, self.policy.compute_actions, self.priors, self.planner
        )

    def format_rules(self, depth: int = 4) -> str:
        """Return the decision tree as text, down to `depth` nested conditions."""
        if self.policy.regressor != "tree":
            raise InputError(
                f"this model is a {self.policy.regressor}, and only a tree has rules: "
                "learn it with --regressor tree"
            )
        return "\n".join(self.policy.trees.format_rules(self.perception.names, depth))
