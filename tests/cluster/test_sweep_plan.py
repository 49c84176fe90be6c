import pytest

from rlwm.cli.main import main
from rlwm.cluster.sweep_plan import of_variants, plan_sweep
from rlwm.config.layers import file_layers, find_experiment, override_layer
from rlwm.core.errors import InputError
from rlwm.core.registry import WORLD_MODELS
from rlwm.evaluation.references import atari100k_games

GRID = "grid: {env.game: [pong, breakout], seed: [0, 1]}"
SEARCH = """
search:
  samples: 60
  ranges:
    agent.optimizer.learning_rate: {log: [1e-6, 1e-2]}
    agent.gamma: {linear: [0, 1]}
    loop: {dream_horizon: {linear: [5, 7], integer: true}}
    agent.passes: {choice: [1, 4]}
"""


@pytest.fixture
def plan(tmp_path):
    def planned(text, *overrides):
        (tmp_path / "sweep.yaml").write_text(f"extends: smoke\n{text}")
        return plan_sweep([*file_layers(tmp_path / "sweep.yaml"), override_layer(overrides)])

    return planned


def names(runs):
    return [run.name for run in runs]


def test_every_variant_runs_at_every_point(plan):
    runs = plan(f"{GRID}\nvariants: {{base: , long: {{loop.dream_horizon: 20}}}}")
    assert len(set(names(runs))) == 8
    last = runs[-1]
    assert last[:3] == (
        "long,env.game=breakout,seed=1",
        "long",
        {"env.game": "breakout", "seed": 1},
    )
    assert (last.experiment.env.game, last.experiment.seed) == ("breakout", 1)
    assert [run.experiment.loop.dream_horizon for run in runs] == [8] * 4 + [20] * 4


def test_chosen_variants_keep_their_runs(plan):
    runs = plan(f"{GRID}\nvariants: {{base: , long: {{loop.dream_horizon: 20}}}}")
    assert of_variants(runs, ["long"]) == runs[4:]
    with pytest.raises(InputError, match=r"no 'lnog'\. Did you mean 'long'"):
        of_variants(runs, ["base", "lnog"])
    with pytest.raises(InputError, match="has no variants"):
        of_variants(plan(GRID), ["long"])


def test_the_command_line_chooses_variants(tmp_path, capsys):
    command = ["sweep", "pong_models", "--out", str(tmp_path), "--dry-run"]
    assert main([*command, "--variants", "flow, pixel"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["pixel", "flow"]


def test_axes_may_be_nested(plan):
    assert plan("grid: {env: {game: [pong, breakout]}, seed: [0, 1]}") == plan(GRID)


def test_overrides_narrow_replace_or_drop_an_axis_and_runs_keep_their_names(plan):
    whole = plan(GRID)
    assert plan(GRID, "env.game=breakout") == whole[2:]
    assert plan(GRID, "grid.env.game=[pong]") == whole[:2]
    assert names(plan(GRID, "grid.seed=null")) == ["env.game=pong", "env.game=breakout"]
    assert {run.experiment.loop.compute for run in plan(GRID, "loop.compute=2")} == {2}


@pytest.mark.parametrize(
    ("text", "overrides"),
    [
        ("", ["grid.agent.name=[ppo, dqn]", "agent.gamma=0.5"]),
        ("grid: {agent.name: [ppo, dqn]}\nagent.gamma: 0.5", []),
        ("grid: {agent.name: [ppo, dqn]}\nagent: {name: ppo, gamma: 0.5}", []),
        ("grid: {agent.gamma: [0.5], agent.name: [ppo, dqn]}", []),
        ("grid: {agent.name: [ppo, dqn]}\nvariants: {near: {agent.gamma: 0.5}}", []),
        ("variants: {a: , b: {agent.name: dqn}}\nagent.gamma: 0.5", []),
        ("variants: {a: , b: {agent.name: DQN}}", ["agent.gamma=0.5"]),
    ],
)
def test_what_the_sweep_states_reaches_every_agent(plan, text, overrides):
    agents = [run.experiment.agent for run in plan(text, *overrides)]
    assert [(agent.name, agent.gamma) for agent in agents] == [("ppo", 0.5), ("dqn", 0.5)]
    # What smoke says about PPO stays with PPO.
    assert [agent.network.trunk_units for agent in agents] == [32, 128]


def test_a_section_that_names_its_agent_is_that_agents(plan):
    runs = plan("agent: {name: ppo, gamma: 0.5}\nvariants: {a: , b: {agent.name: dqn}}")
    assert [run.experiment.agent.gamma for run in runs] == [0.5, 0.99]


def test_a_setting_is_passed_over_by_the_runs_that_lack_it(plan):
    variants = "variants: {a: , b: {agent.name: dqn, world_model.name: none}, c: {env.id: Toy-v0}}"
    stated = ["agent.clip=0.1", "loop.compute=2", "world_model.training.batch_size=2"]
    a, b, c = (run.experiment for run in plan(variants, *stated, "env.sticky_actions=0.25"))
    assert (a.agent.clip, a.loop.compute, a.world_model.training.batch_size) == (0.1, 2, 2)
    assert (b.loop.compute, b.env.sticky_actions) == (1, 0.25)
    assert (c.loop.compute, c.env.sticky_actions) == (2, 0)


def test_fixing_the_agent_gives_its_runs_of_the_whole_sweep(plan):
    text = "grid: {agent.name: [ppo, dqn]}\nagent: {gamma: 0.5, clip: 0.1}"
    assert plan(text, "agent.name=dqn") == plan(text)[1:]


def test_a_variant_that_lacks_an_axis_runs_once(plan):
    runs = plan("grid: {loop.compute: [1, 2]}\nvariants: {a: , free: {world_model.name: none}}")
    assert names(runs) == ["a,loop.compute=1.0", "a,loop.compute=2.0", "free"]


def test_runs_are_named_by_resolved_values(plan):
    typed = plan("grid: {env.game: [MsPacman], agent.name: [PPO], loop.real_steps: [1e5, 2k]}")
    clean = plan(
        "grid: {env.game: [ms_pacman], agent.name: [ppo], loop.real_steps: [100000, 2000]}"
    )
    assert typed == clean
    assert typed[0].name == "env.game=ms_pacman,agent.name=ppo,loop.real_steps=100000"


def test_swept_run_folders_start_at_the_file_and_are_named_without_it(plan, tmp_path):
    runs = plan(f"grid: {{offline.experience: [runs/a, '{tmp_path}/runs/b']}}")
    assert names(runs) == ["offline.experience=a", "offline.experience=b"]
    assert [run.overrides["offline.experience"] for run in runs] == ["a", "b"]
    assert runs[0].experiment.offline.experience == str(tmp_path.resolve() / "runs/a")


@pytest.mark.parametrize(
    "override",
    ["grid.seed=[0..4]", "grid.seed=0..4", "env.game=pnog", "variants={a: {sed: 1}}"],
)
def test_a_mistake_on_the_command_line_is_not_blamed_on_a_file(plan, override):
    with pytest.raises(InputError, match=r"^command line: "):
        plan(GRID, override)


def test_a_mistake_in_the_file_is_not_blamed_on_the_command_line(plan):
    with pytest.raises(InputError, match=r"sweep\.yaml: grid\.env\.game: expected"):
        plan("grid: {env: {game: pong}}", "grid.seed=[0]")


def test_any_value_gives_a_plain_and_distinct_folder_name(plan):
    ids = ["../../a", "..:..:a", "x" * 300, "x" * 301]
    runs = plan(f"grid: {{env.id: {ids}}}")
    assert len(set(names(runs))) == 4
    assert all("/" not in name and len(name) < 200 for name in names(runs))


def test_a_search_draws_from_each_kind_of_range(plan):
    experiments = [run.experiment for run in plan(SEARCH)]
    rates = sorted(e.agent.optimizer.learning_rate for e in experiments)
    assert 1e-6 <= rates[0] < 1e-5 < rates[30] < 1e-3 < rates[-1] <= 1e-2
    assert len({e.agent.gamma for e in experiments}) == 60
    assert {e.loop.dream_horizon for e in experiments} == {5, 6, 7}
    assert {e.agent.passes for e in experiments} == {1, 4}


def test_more_samples_keep_the_earlier_ones_and_another_seed_does_not(plan):
    few = plan(SEARCH, "search.samples=3")
    assert plan(SEARCH, "search.samples=5")[:3] == few
    assert plan(SEARCH, "search.samples=3", "search.seed=1")[0].overrides != few[0].overrides


def test_a_repeated_draw_runs_once(plan):
    assert len(plan("search: {samples: 30, ranges: {seed: {choice: [1, 2]}}}")) == 2


def test_atari100k_covers_the_benchmark():
    runs = plan_sweep([*file_layers(find_experiment("atari100k")), override_layer([])])
    pairs = {(run.experiment.env.game, run.experiment.seed) for run in runs}
    assert pairs == {(game, seed) for game in atari100k_games() for seed in range(5)}


@pytest.mark.parametrize(
    ("axis", "count"), [("atari100k", 26), ("Tuning", 16), ("[tennis, atari100k]", 27)]
)
def test_the_name_of_a_set_stands_for_its_games(plan, axis, count):
    games = [run.experiment.env.game for run in plan("", f"grid.env.game={axis}")]
    assert len(games) == len(set(games)) == count
    assert "seaquest" in games


def test_pong_models_gives_every_model_of_frames_the_same_conditions():
    runs = plan_sweep([*file_layers(find_experiment("pong_models")), override_layer([])])
    models = [run.experiment.world_model for run in runs]
    kinds = {
        name: WORLD_MODELS.config_class(name).observation_kinds for name in WORLD_MODELS.entries
    }
    of_images = {name for name in kinds if "image" in kinds[name]}
    # The blob model needs another perception, so it cannot have the same conditions.
    assert {model.name for model in models} == of_images - {"none", "blobs"}
    latents = [model.latent for model in models if model.name == "pixel"]
    kinds = type(latents[0]).model_json_schema()["properties"]["kind"]["enum"]
    assert sorted(latent.kind for latent in latents) == sorted(kinds)
    shared = {run.experiment.model_dump_json(exclude={"world_model", "runtime"}) for run in runs}
    assert len(shared) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid: {sed: [1]}", "grid: sed: unknown key. Did you mean 'seed'"),
        ("grid: {seed: 1}", "grid.seed: expected a whole list"),
        ("grid: {seed: []}", "grid.seed: is empty"),
        ("grid: [seed]", "grid: expected a mapping"),
        ("grid: {env.game: [pong, pnog]}", "env.game: 'pnog' is not an Atari game"),
        ("grid: {env.game: [pong, Pong]}", "have the same settings"),
        ("grid: {env.game: [pong], env: {game: [pong]}}", "duplicate key env.game"),
        ("variants: {../up: {}}", "cannot name a folder"),
        ("variants: {a: {seed: 1}, A: {seed: 2}}", "would share a folder"),
        ("variants: {a: {loop.horizon: 1}}", "variants.a: loop.horizon: unknown key"),
        ("grid: {agent.name: [ppo, dqn]}\nagent.gama: 0.5", "Did you mean 'gamma'"),
        ("grid: {agent.name: [dqn, rainbow]}\nagent.clip: 0.1", "agent.clip: unknown key"),
        ("grid: {world_model.name: [none]}\nloop.compute: 2", "is for a world model"),
        ("variants: {a: {agent.name: dqn}}\nagent: {name: ppo, gamma: 0.5}", "which no run uses"),
        ("search: {sample: 2, ranges: {seed: {choice: [1]}}}", "Did you mean 'samples'"),
        ("search: {samples: 2, ranges: {seed: {lin: [1, 2]}}}", "Did you mean 'linear'"),
        ("search: {samples: 2, ranges: {agent.gamma: {log: [0, 1]}}}", "must lie above 0"),
        ("search: {samples: 2, ranges: {agent.gamma: {linear: [1, 0]}}}", "LOW below HIGH"),
        (f"{GRID}\nsearch: {{samples: 2, ranges: {{seed: {{choice: [1]}}}}}}", "also in search"),
        # Far too many to expand, so this passes only if they are counted first.
        ("grid: {" + ", ".join(f"k{n}: [1, 2]" for n in range(60)) + "}", "the limit is 5,000"),
    ],
)
def test_a_bad_sweep_is_refused_by_file_and_key(plan, text, message):
    with pytest.raises(InputError) as refusal:
        plan(text)
    assert "sweep.yaml" in str(refusal.value)
    assert message in str(refusal.value)
