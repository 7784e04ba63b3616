import logging
import os
import shutil

import pytest
from hypothesis import settings

from tests.support import EXAMPLE

if "PYTEST_XDIST_WORKER" in os.environ:  # side by side, each worker's PyTorch keeps to one core
    os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def plain_logging():
    """The command line takes over the logger, which would hide later tests' messages from `caplog`."""
    log = logging.getLogger("lesionkit")
    log.handlers, log.propagate = [], True


@pytest.fixture
def photos(tmp_path):
    """A folder of two example photos, free to be changed."""
    folder = tmp_path / "photos"
    folder.mkdir()
    for name in ("plot-1/healthy.jpg", "plot-2/many-spots.jpg"):
        shutil.copy(EXAMPLE / "photos" / name, folder)
    return folder
