import pytest

import rlwm


@pytest.fixture(scope="session")
def exact_run(tmp_path_factory):
    """A run on Catch whose world model is perfect."""
    from tests.evaluation.exact_catch import EXPERIMENT

    return rlwm.train(EXPERIMENT, out=tmp_path_factory.mktemp("exact") / "run").path
