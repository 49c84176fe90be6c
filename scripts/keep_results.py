"""Copy the files that `rlwm report` reads from finished runs, to keep them in git.

.venv/bin/python scripts/keep_results.py results/atari100k runs/atari100k
"""

import argparse
import json
import shutil
from pathlib import Path

from rlwm.loop.results import find_runs
from rlwm.loop.run_folder import RunFolder

CURVE_KEYS = ("iteration", "real_steps", "cpu_seconds", "real/score", "evaluation/mean")


def keep(run: RunFolder, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in (run.config_path, run.record_path, run.scores_path):
        shutil.copyfile(path, folder / path.name)
    rows = ({key: row[key] for key in CURVE_KEYS if key in row} for row in run.metrics)
    RunFolder(folder).metrics_path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path, help="gets a folder for each run")
    parser.add_argument("runs", type=Path, nargs="+", help="runs, sweeps or folders of runs")
    arguments = parser.parse_args()
    for path, variant in (found for folder in arguments.runs for found in find_runs(folder)):
        if (run := RunFolder(path)).state == "done":
            config = run.config()
            name = f"{config.env.label}-seed{config.seed}"
            keep(run, arguments.results / (variant or "") / name)


if __name__ == "__main__":
    main()
