import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from opsmith.build import build_library, sanitizer_environment
from support.probe import SOURCES, Probe, write_probe_tree
from support.toolchains import require_program

ORDERS = ["forward", "reverse", "shuffled"]


def build(folder, sanitize=False, ucontext=False):
    tree = write_probe_tree(folder / "tree")
    if ucontext:
        header = tree / "hip/emulator/fiber.h"
        header.write_text("#define OPSMITH_UCONTEXT\n" + header.read_text())
    return build_library(tree, folder / "out", "emulator", sanitize=sanitize)


@pytest.fixture(scope="module", params=["own switch", "ucontext"])
def probe(request, tmp_path_factory):
    return Probe(build(tmp_path_factory.mktemp("probe"), ucontext=request.param == "ucontext"))


def run(probe, kernel, blocks, threads, shared=0):
    """The numbers from 0, and a last 0, after the kernel has worked on them."""
    data = np.append(np.arange(blocks * threads), 0).astype(np.uint32)
    probe.launch(kernel, data.ctypes.data, blocks, threads, shared)
    return data[:-1].reshape(blocks, threads)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("wave_size", [32, 64])
@pytest.mark.parametrize("threads", [64, 192, 1024])
def test_shuffles_and_barriers(probe, monkeypatch, order, wave_size, threads):
    monkeypatch.setenv("OPSMITH_WAVE_ORDER", order)
    monkeypatch.setenv("OPSMITH_WAVE_SIZE", str(wave_size))
    numbers = np.arange(3 * threads).reshape(3, threads)
    sums = numbers.reshape(-1, wave_size).sum(axis=1).repeat(wave_size)
    assert run(probe, "wave_sum", 3, threads).ravel().tolist() == sums.tolist()
    assert run(probe, "mirror", 3, threads, 4 * threads).tolist() == numbers[:, ::-1].tolist()


def test_each_order_runs_every_thread_once_and_repeats(probe, monkeypatch):
    tickets = {}
    for order in ORDERS:
        monkeypatch.setenv("OPSMITH_WAVE_ORDER", order)
        tickets[order] = run(probe, "take_ticket", 7, 384).ravel().tolist()
        assert tickets[order] == run(probe, "take_ticket", 7, 384).ravel().tolist()
    assert tickets["forward"] == list(range(1, 7 * 384 + 1)) == tickets["reverse"][::-1]
    assert sorted(tickets["shuffled"]) == tickets["forward"]
    assert tickets["shuffled"] not in (tickets["forward"], tickets["reverse"])


def test_a_missing_barrier_shows_as_a_result_that_depends_on_the_order(probe, monkeypatch):
    monkeypatch.setenv("OPSMITH_WAVE_ORDER", "reverse")
    assert set(run(probe, "reuse_without_barrier", 1, 128, 4).ravel()) == {1}
    monkeypatch.setenv("OPSMITH_WAVE_ORDER", "forward")
    assert set(run(probe, "reuse_without_barrier", 1, 128, 4).ravel()) == {1, 2}


@pytest.mark.parametrize("order", ORDERS)
def test_the_blocks_of_a_team_can_wait_for_each_other(probe, monkeypatch, order):
    monkeypatch.setenv("OPSMITH_WAVE_ORDER", order)
    data = np.zeros((4, 128), np.uint32)
    probe.launch("wait_for_next_block", data.ctypes.data, 4, 128, 512, team=4)
    assert data.T.tolist() == [[6, 6, 5, 3]] * 128


def test_a_wait_that_cannot_end_is_an_error_and_no_hang(probe):
    data = np.zeros((4, 128), np.uint32)
    with pytest.raises(RuntimeError, match="deadlock"):
        probe.launch("wait_for_next_block", data.ctypes.data, 4, 128, 512, team=2)


def test_shared_memory_is_poisoned_for_each_block(probe):
    assert np.isnan(run(probe, "read_then_dirty_shared", 3, 64, 256).view(np.float32)).all()


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("barrier_for_one_wave", "divergent barrier: thread 0 waits at the barrier .* thread 64 has ended"),
        ("barrier_for_odd_lanes", "divergent barrier: thread 0 has ended, but thread 1 waits"),
        ("two_barriers", r"divergent barrier: .* on line \d+, but .* on line \d+"),
        ("shuffle_for_odd_lanes", "divergent shuffle"),
        ("shuffle_across_waves", "outside its wave"),
    ],
)
def test_divergence_is_an_error_that_the_next_launch_survives(probe, kernel, message):
    with pytest.raises(RuntimeError, match=message):
        run(probe, kernel, 2, 128)
    assert run(probe, "mirror", 1, 128, 512)[0].tolist() == list(range(127, -1, -1))


@pytest.mark.parametrize(
    "shape",
    [(0, 64, 0, 1), (1, 48, 0, 1), (1, 2048, 0, 1), (1, 64, 65537, 1), (2, 64, 0, 2), (2**22, 1024, 0, 1)],
)
def test_a_grid_that_some_card_would_refuse_is_refused(probe, shape):
    with pytest.raises(RuntimeError, match="cannot run"):
        probe.launch("wave_sum", None, *shape)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPSMITH_WAVE_SIZE", "16"),
        ("OPSMITH_WAVE_ORDER", "random"),
        ("OPSMITH_COMPUTE_UNITS", "0"),
        ("OPSMITH_COMPUTE_UNITS", "8x"),
    ],
)
def test_a_bad_setting_is_named(probe, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(RuntimeError, match=f"{name} is '{value}'"):
        run(probe, "wave_sum", 1, 64)


@pytest.mark.parametrize(("threads", "shared", "blocks"), [(256, 0, 32), (256, 20000, 12), (64, 65537, 0)])
def test_residency_is_limited_by_threads_and_shared_memory(probe, threads, shared, blocks):
    assert probe.resident_blocks("mirror", threads, shared) == blocks


def test_host_threads_launch_at_once(probe):
    def mirrors(threads):
        expected = np.arange(100 * threads).reshape(100, threads)[:, ::-1]
        return np.array_equal(run(probe, "mirror", 100, threads, 4 * threads), expected)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(mirrors, [64, 128, 256, 512] * 3))


def test_many_libraries_on_many_live_threads_keep_few_mappings(probe, tmp_path):
    def mappings():
        return len(Path("/proc/self/maps").read_text().splitlines())

    def launch(number):
        barrier.wait()
        pair = probes[number], probes[0]
        return all(run(each, "mirror", 1, 1024, 4096)[0, 0] == 1023 for each in pair)

    count, barrier = 70, threading.Barrier(70)
    probes = [Probe(shutil.copy(probe.library._name, tmp_path / f"{number}.so")) for number in range(count)]
    before = mappings()
    with ThreadPoolExecutor(count) as pool:
        assert all(pool.map(launch, range(count)))
        # A host thread has a few of its own, for its stack and its heap.
        assert mappings() - before < 10 * count


SANITIZED_RUN = """
import ctypes, sys
from support.probe import Probe
probe, data = Probe(sys.argv[1]), (ctypes.c_uint * 256)()
try:
    probe.launch("barrier_for_odd_lanes", ctypes.addressof(data), 2, 128)
except RuntimeError:
    probe.launch(sys.argv[2], ctypes.addressof(data), 2, 128, 512)
    print("finished")
"""


@pytest.mark.slow
def test_sanitizers_follow_the_fibers_and_see_one_word_past_shared_memory(tmp_path):
    library = build(tmp_path, sanitize=True)
    environment = os.environ | sanitizer_environment() | {"PYTHONPATH": os.pathsep.join(sys.path)}
    clean, overrun = (
        subprocess.run(
            [sys.executable, "-c", SANITIZED_RUN, library, kernel],
            env=environment,
            capture_output=True,
            text=True,
        )
        for kernel in ("mirror", "overrun_shared")
    )
    assert (clean.stdout, clean.stderr) == ("finished\n", "")
    assert overrun.returncode != 0
    assert "heap-buffer-overflow" in overrun.stderr


@pytest.mark.slow
def test_the_context_switch_of_aarch64(tmp_path):
    compiler, qemu = require_program("aarch64-linux-gnu-g++"), require_program("qemu-aarch64")
    tree = write_probe_tree(tmp_path)
    sources = [SOURCES / "main.cpp", *tree.glob("hip/**/*.cpp"), tree / "hip/ops/probe.hip"]
    flags = ["-std=c++17", "-O2", "-static", "-DOPSMITH_EMULATOR", "-Ihip", "-Iinclude", "-x", "c++"]
    subprocess.run([compiler, *flags, *sources, "-o", "probe"], cwd=tree, check=True)
    assert subprocess.run([qemu, tree / "probe"]).returncode == 0
