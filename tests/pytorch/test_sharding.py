"""DTensor, on two gloo processes that meet through a file and talk over the loopback interface."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from support.processes import run


@pytest.mark.skipif(not torch.distributed.is_available(), reason="this PyTorch has no torch.distributed")
@pytest.mark.parametrize(
    "cases",
    ["independent_axes", "reduced_axes", pytest.param("reduced_inner_dimensions", marks=pytest.mark.slow)],
)
def test_sharded_ops_agree_with_whole_ones(cases, tmp_path):
    def worker(rank):
        script = Path(__file__).with_name("sharded_worker.py")
        return run(
            sys.executable, script, str(rank), tmp_path / "store", cases, GLOO_SOCKET_IFNAME="lo"
        ).stdout

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(worker, range(2))) == ["all agree\n"] * 2
