"""Measure collection, imagination and the pixel model beside their peers, in one run.

.venv/bin/python scripts/benchmark.py [--sweep]    (on an idle machine)
"""

import argparse
import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import ale_py
import benchmark_pixel
import benchmark_sweep
import gymnasium
import numpy as np

from rlwm.config.loading import load_experiment
from rlwm.core.seeds import tensor_seed
from rlwm.envs.config import EnvConfig
from rlwm.envs.gymnasium_env import GymnasiumBatch
from rlwm.loop.runner import local_workers
from rlwm.loop.wiring import build_networks, build_replay
from rlwm.loop.workers import DreamRequest, PlayRequest
from rlwm.replay.replay import TrainingExperience
from rlwm.replay.store import Part, Store

ENVS, STEPS, SIDE, ROUNDS = 16, 128, 84, 7


class Work(NamedTuple):
    run: Callable[[], object]
    steps: int


def rates(*works: Work) -> list[float]:
    """The median steps per second of each. They take turns, so that a slow spell hits all."""
    seconds = np.empty((1 + ROUNDS, len(works)))
    for turn, index in np.ndindex(seconds.shape):
        start = time.perf_counter()
        works[index].run()
        seconds[turn, index] = time.perf_counter() - start
    warmed_up = np.median(seconds[1:], 0)
    return [work.steps / taken for work, taken in zip(works, warmed_up, strict=True)]


def stepping(step: Callable[[np.ndarray], object], action_count: int) -> Work:
    actions = np.random.default_rng(0).integers(action_count, size=(STEPS, ENVS))
    return Work(lambda: [step(row) for row in actions], actions.size)


@contextlib.contextmanager
def batch_env(config: EnvConfig) -> Iterator[Work]:
    with contextlib.closing(GymnasiumBatch(config, ENVS)) as env:
        env.reset(range(ENVS))
        yield stepping(env.step, env.spec.action_count)


@contextlib.contextmanager
def gymnasium_pong() -> Iterator[Work]:
    def pong() -> gymnasium.Env:
        env = gymnasium.make("ALE/Pong-v5", frameskip=1, repeat_action_probability=0.0)
        return gymnasium.wrappers.AtariPreprocessing(env, screen_size=SIDE)

    gymnasium.register_envs(ale_py)
    with contextlib.closing(gymnasium.vector.SyncVectorEnv([pong] * ENVS)) as env:
        env.reset(seed=0)
        yield stepping(env.step, 6)


def collection_rows() -> list[tuple[str, str]]:
    """Pong at 84 x 84 in grey, with random actions."""
    env = {"game": "pong", "num_envs": ENVS, "height": SIDE, "width": SIDE, "color": "gray"}
    experiment = load_experiment({"env": env, "world_model": {"name": "objects"}})
    with (
        gymnasium_pong() as peers_env,
        batch_env(experiment.env) as our_env,
        local_workers(experiment, build_networks(experiment)) as workers,
    ):
        store, steps_before = Store(experiment.experience), itertools.count(0, STEPS)

        def collect() -> None:
            histories = [store.history(env) for env in range(ENVS)] if len(store) else None
            plays = workers.collector.play(
                PlayRequest(STEPS, next(steps_before), True, histories, None)
            )
            store.add(piece for play in plays for piece in play.pieces)

        peer, ours, stored = rates(peers_env, our_env, Work(collect, STEPS * ENVS))
    return [
        ("Pong, SyncVectorEnv with AtariPreprocessing", f"{peer:,.0f} steps/s"),
        ("Pong, rlwm's batch env", f"{ours:,.0f} steps/s, {ours / peer:.2f}x"),
        ("Pong, rlwm's collector, storing frames", f"{stored:,.0f} steps/s, {stored / peer:.2f}x"),
    ]


def imagination_row(game: str) -> tuple[str, str]:
    """The object model with its policy. Speed depends on the objects found, not on the weights."""
    experiment = load_experiment("atari100k_objects", [f"env.game={game}", "runtime.threads=0"])
    networks, loop = build_networks(experiment), experiment.loop
    experience = build_replay(experiment, networks.model)
    with local_workers(experiment, networks) as workers, batch_env(experiment.env) as emulator:
        plays = workers.collector.play(PlayRequest(625, 0, True, None, None))
        experience.store.add(piece for play in plays for piece in play.pieces)
        networks.model.prepare(TrainingExperience(experience))
        starts = experience.window_starts(Part.TRAINING)
        starts = np.random.default_rng(0).choice(starts, loop.dream_batch_size)
        requests = [DreamRequest(experience.windows(starts, 0), tensor_seed(0))] * 8
        dreaming = Work(
            lambda: [dream.reward.numpy() for dream in workers.dreamer.dream(requests)],
            len(requests) * loop.dream_batch_size * loop.dream_horizon,
        )
        dreamed, real = rates(dreaming, emulator)
    return (
        f"{game}, {len(networks.model.scene.slots.kind)} objects",
        f"dream {dreamed:,.0f} steps/s, emulator {real:,.0f}, {dreamed / real:.1f}x",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweep", action="store_true", help="also time a sweep, for minutes more")
    with_sweep = parser.parse_args().sweep
    rows = [
        *collection_rows(),
        *map(imagination_row, ("pong", "seaquest")),
        *benchmark_pixel.rows(),
        *(benchmark_sweep.rows() if with_sweep else []),
    ]
    width = max(len(label) for label, _ in rows)
    for label, figure in rows:
        print(f"{label:<{width}}  {figure}")


if __name__ == "__main__":
    main()
