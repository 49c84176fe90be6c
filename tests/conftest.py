import pytest

import rlwm


@pytest.fixture(scope="session")
def smoke_run(tmp_path_factory):
    """The folder of one finished `smoke` run. Copy it before changing it."""
    return rlwm.train("smoke", out=tmp_path_factory.mktemp("smoke") / "run").path
