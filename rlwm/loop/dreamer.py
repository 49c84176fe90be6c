"""Dreams in this process."""

from collections.abc import Iterable, Iterator

from rlwm.core.protocols import Agent, WorldModel
from rlwm.core.runtime import PerEncoding
from rlwm.core.types import EnvSpec, Tensor, Trajectory, Windows
from rlwm.envs.simulated import imagine_rollout
from rlwm.loop.workers import DreamRequest


class LocalDreamer:
    def __init__(self, model: WorldModel, agent: Agent, spec: EnvSpec, horizon: int) -> None:
        def rollout(starts: Windows, seed: Tensor) -> Trajectory:
            return imagine_rollout(
                model, agent, starts, seed, horizon=horizon, actions=spec.action_count
            )

        self._rollout = PerEncoding(model, rollout)

    def dream(self, requests: Iterable[DreamRequest]) -> Iterator[Trajectory]:
        for request in requests:
            yield self._rollout(request.starts, request.seed)._replace(dreamed=True)
