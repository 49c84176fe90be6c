import os

import pytest

import rlwm

# As in a run. Tests start TensorFlow before rlwm can configure it.
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")


@pytest.fixture(scope="session")
def smoke_run(tmp_path_factory):
    """The folder of one finished `smoke` run. Copy it before changing it."""
    return rlwm.train("smoke", out=tmp_path_factory.mktemp("smoke") / "run").path
