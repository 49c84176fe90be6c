from pathlib import Path

import pytest

from rlwm.cluster.resources import Bundle, bundles_of, fits, within_memory
from rlwm.config.loading import load_experiment
from rlwm.core.errors import InputError
from rlwm.runs.folder import RunFolder


@pytest.mark.parametrize(
    ("wanted", "nodes", "possible"),
    [
        ([(1, 0), (0.5, 0), (0.5, 0)], [{"CPU": 2}], True),
        ([(3, 0)], [{"CPU": 2}, {"CPU": 2}], False),
        ([(1, 0), (2, 0)], [{"CPU": 2}, {"CPU": 1}], True),
        ([(1, 1)], [{"CPU": 8}], False),
        ([(1, 2)], [{"CPU": 1, "GPU": 1}] * 2, False),
        ([(0.1, 0.1)] * 10, [{"CPU": 1, "GPU": 1}], True),
        ([(1, 0.6)] * 3, [{"CPU": 8, "GPU": 2}], False),
    ],
)
def test_a_bundle_spans_neither_nodes_nor_gpus(wanted, nodes, possible):
    assert fits([Bundle("actor", *amounts) for amounts in wanted], nodes) == possible


@pytest.mark.parametrize(
    ("overrides", "cluster_has_gpus", "learner_gpus", "dreamer_gpus"),
    [
        ([], False, 0, 0),
        (["cluster.model_replicas=2"], True, 2, 1),
        (["runtime.device=cpu"], True, 0, 0),
        (["runtime.device=gpu"], False, 1, 1),
        (["cluster.learner_gpus=0.5", "cluster.dreamer_gpus=0.25"], True, 0.5, 0.25),
    ],
)
def test_gpus_follow_the_device_unless_stated(
    overrides, cluster_has_gpus, learner_gpus, dreamer_gpus
):
    common = ["runtime.threads=3", "cluster.collectors=1", "cluster.dreamers=1"]
    experiment = load_experiment("smoke", common + overrides)
    assert [bundle[:3] for bundle in bundles_of(experiment, cluster_has_gpus)] == [
        ("learner", 3, learner_gpus),
        ("collector", 0.5, 0),
        ("dreamer", 0.5, dreamer_gpus),
    ]


@pytest.mark.parametrize(
    "override",
    [
        "cluster.dreamer_gpus=1.5",
        "cluster.actor_cpus=1.5",
        "cluster.collectors=5",
        "cluster.model_replicas=5",
    ],
)
def test_what_cannot_be_shared_out_is_refused(override):
    with pytest.raises(InputError, match=override.partition("=")[0]):
        load_experiment("smoke", [override])


@pytest.mark.parametrize(
    "preset",
    ["atari100k_objects", "atari100k_cpu_dqn", "atari100k_model_free", "simple_cpu", "cartpole"],
)
def test_a_cpu_preset_leaves_the_gpu_alone(preset):
    (learner,) = bundles_of(load_experiment(preset), cluster_has_gpus=True)
    assert (learner.cpus, learner.gpus) == (1, 0)


def test_a_gpu_is_not_reserved_for_a_run_that_would_not_use_it():
    experiment = load_experiment("smoke", ["runtime.device=cpu", "cluster.learner_gpus=0.25"])
    with pytest.raises(InputError, match=r"Set runtime\.device=auto"):
        bundles_of(experiment, cluster_has_gpus=True)


def test_only_the_learner_reserves_memory_for_the_experience():
    experiment = load_experiment("smoke", ["loop.real_steps=3e6", "cluster.collectors=1"])
    learner, collector = bundles_of(experiment, cluster_has_gpus=False)
    # Frames of 28 x 20 bytes, compressed 30 times, with a margin of 30%.
    assert learner.memory - collector.memory == pytest.approx(3e6 * 28 * 20 / 30 * 1.3)


@pytest.mark.parametrize(
    "name",
    [
        "atari100k_objects/seaquest-seed5",
        "baseline_ppo/seaquest-seed5",
        "simple_cpu_follower/pong-seed0",
    ],
)
def test_the_reservation_covers_what_a_kept_run_took(name):
    run = RunFolder(Path(__file__).parents[2] / "results" / name)
    (learner,) = bundles_of(run.config(), cluster_has_gpus=False)
    assert 1 < learner.memory / run.record["peak_memory_bytes"] < 1.6


def test_an_env_that_cannot_be_built_is_left_for_its_own_run_to_report():
    (learner,) = bundles_of(load_experiment("cartpole", ["env.kwargs.colour=red"]), False)
    assert learner.memory > 1e9


def test_one_run_can_always_start_but_not_two():
    nodes = [{"CPU": 0, "memory": 64e9}, {"CPU": 8, "memory": 2e9}]
    small, large = [Bundle("learner", 1, 0, 10**9)], [Bundle("learner", 1, 0, 3 * 10**9)]
    assert within_memory(small, nodes) == small
    for wanted in (large, [*large, Bundle("collector", 1, 0, 10**9)]):
        lowered = within_memory(wanted, nodes)
        assert 1e9 < sum(bundle.memory for bundle in lowered) <= 2e9
