"""The target interface on a card, with hand-written kernels."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from opsmith.build import build_library
from support.probe import Probe, write_probe_tree

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def probe(target, tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    return Probe(build_library(write_probe_tree(folder / "tree"), folder / "out", target))


def numbers(rows, columns):
    return torch.arange(rows * columns, dtype=torch.int32, device="cuda").reshape(rows, columns)


def test_the_first_launch_with_most_shared_memory_and_largest_cluster_can_be_captured(probe):
    device, data, graph = probe.device(), numbers(32, 256), torch.cuda.CUDAGraph()
    shape = {"threads": 256, "shared": device["shared"], "cluster": device["max_cluster"]}
    with torch.cuda.graph(graph):
        assert probe.resident_blocks("mirror", **shape) >= device["max_cluster"]
        probe.launch("mirror", data.data_ptr(), 32, stream=torch.cuda.current_stream().cuda_stream, **shape)
    assert torch.equal(data, numbers(32, 256))
    graph.replay()
    assert torch.equal(data, numbers(32, 256).flip(1))


def test_the_device_is_the_one_that_pytorch_sees(probe):
    device, expected = probe.device(), torch.cuda.get_device_properties(0)
    assert (device["units"], device["wave_size"]) == (expected.multi_processor_count, expected.warp_size)
    assert probe.resident_blocks("mirror", 256, device["shared"]) == device["units"]
    assert probe.resident_blocks("mirror", 256, device["shared"] + 1) == 0


def test_host_threads_launch_at_once(probe):
    wave_size = probe.device()["wave_size"]

    def sums(threads):
        data = numbers(8, threads)
        assert probe.resident_blocks("wave_sum", threads) > 0
        probe.launch("wave_sum", data.data_ptr(), 8, threads)
        expected = numbers(8, threads).reshape(-1, wave_size).sum(1).repeat_interleave(wave_size)
        return data.flatten().tolist() == expected.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(sums, [64, 128, 256, 512] * 4))
