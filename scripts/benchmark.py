"""Measure collection, imagination and the pixel model beside their peers, in one run.

.venv/bin/python scripts/benchmark.py [--sweep]    (on an idle machine)
"""

import argparse
import contextlib
import itertools
import time
from collections.abc import Callable

import ale_py
import benchmark_pixel
import benchmark_sweep
import gymnasium
import numpy as np

from rlwm.core.seeds import tensor_seed
from rlwm.envs.config import EnvConfig
from rlwm.envs.make import make_env
from rlwm.experience.footage import TrainingFootage
from rlwm.experience.split import Part
from rlwm.experience.store import Store
from rlwm.loop.build import build_experience, build_networks, local_workers
from rlwm.loop.loading import load_experiment
from rlwm.loop.workers import DreamRequest, PlayRequest

ENVS, STEPS, SIDE = 16, 256, 84


def rate(work: Callable[[], object], amount: int, repeats: int = 3) -> float:
    """The median amount per second, after one call to warm up."""
    work()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return amount / float(np.median(seconds))


def stepping_rate(step: Callable[[np.ndarray], object], action_count: int) -> float:
    actions = np.random.default_rng(0).integers(action_count, size=(STEPS, ENVS))
    return rate(lambda: [step(row) for row in actions], actions.size)


def native_rate(config: EnvConfig) -> float:
    with contextlib.closing(make_env(config, ENVS)) as env:
        env.reset(range(ENVS))
        return stepping_rate(env.step, env.spec.action_count)


def gymnasium_rate() -> float:
    def pong() -> gymnasium.Env:
        env = gymnasium.make("ALE/Pong-v5", frameskip=1, repeat_action_probability=0.0)
        return gymnasium.wrappers.AtariPreprocessing(env, screen_size=SIDE)

    gymnasium.register_envs(ale_py)
    with contextlib.closing(gymnasium.vector.SyncVectorEnv([pong] * ENVS)) as env:
        env.reset(seed=0)
        return stepping_rate(env.step, 6)


def collection_rows() -> list[tuple[str, str]]:
    """Pong at 84 x 84 in grey, with random actions."""
    env = {"game": "pong", "num_envs": ENVS, "height": SIDE, "width": SIDE, "color": "gray"}
    experiment = load_experiment({"env": env, "world_model": {"name": "objects"}})
    ours, peer = native_rate(experiment.env), gymnasium_rate()
    with local_workers(experiment, build_networks(experiment)) as workers:
        store, steps_before = Store(experiment.experience), itertools.count(0, STEPS)

        def collect() -> None:
            histories = [store.history(env) for env in range(ENVS)] if len(store) else None
            plays = workers.collector.play(
                PlayRequest(STEPS, next(steps_before), True, histories, None)
            )
            store.add(piece for play in plays for piece in play.pieces)

        stored = rate(collect, STEPS * ENVS)
    return [
        ("Pong, SyncVectorEnv with AtariPreprocessing", f"{peer:,.0f} steps/s"),
        ("Pong, rlwm's batch env", f"{ours:,.0f} steps/s, {ours / peer:.2f}x"),
        ("Pong, rlwm's collector, storing frames", f"{stored:,.0f} steps/s, {stored / peer:.2f}x"),
    ]


def imagination_row(game: str) -> tuple[str, str]:
    """The object model with its policy. Speed depends on the objects found, not on the weights."""
    experiment = load_experiment("atari100k_cpu", [f"env.game={game}", "runtime.threads=0"])
    networks, loop = build_networks(experiment), experiment.loop
    experience = build_experience(experiment, networks.model)
    with local_workers(experiment, networks) as workers:
        plays = workers.collector.play(PlayRequest(625, 0, True, None, None))
        experience.store.add(piece for play in plays for piece in play.pieces)
        networks.model.prepare(TrainingFootage(experience))
        anchors = experience.anchors(Part.TRAINING)
        starts = np.random.default_rng(0).choice(anchors, loop.dream_batch_size)
        requests = [DreamRequest(experience.windows(starts, 0), tensor_seed(0))] * 5
        dreamed = rate(
            lambda: [dream.reward.numpy() for dream in workers.dreamer.dream(requests)],
            len(requests) * loop.dream_batch_size * loop.dream_horizon,
        )
    real = native_rate(experiment.env)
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
