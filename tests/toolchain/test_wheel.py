"""`opsmith wheel`, installed by pip and used where no compiler can be found."""

import importlib
import sys

import pytest

from opsmith import BuildError
from opsmith.build.devices import Gpu
from opsmith.run import prebuilt
from support.processes import OPSMITH, run
from support.toolchains import require_target

SPEC = """
op: weigh
axes: {row: "x.shape[:-1]", col: "x.shape[-1:]"}
inputs: {x: [row, col], weight: [col]}
outputs: {y: [row, col]}
forward: y = x * x * weight
"""
USER = """
import pickle, sys
sys.path.insert(0, sys.argv[1])
import numpy as np
import team_ops

x, weight = np.float32([[1, 2], [3, 4]]), np.float32([2, -1])
op = pickle.loads(pickle.dumps(team_ops.weigh))
assert op.forward(x, weight).y.tolist() == [[2, -4], [18, -16]]
assert op.backward(np.ones_like(x), x=x, weight=weight).dweight.tolist() == [10, 20]
assert team_ops.silu.forward(0 * x).y.sum() == 0 and "sympy" not in sys.modules

import torch
function = pickle.loads(pickle.dumps(team_ops.torch.weigh))
leaf = torch.tensor(x, requires_grad=True)
torch.compile(function, fullgraph=True, backend="aot_eager")(leaf, torch.tensor(weight)).sum().backward()
print(leaf.grad.tolist())
"""


def installed(folder, name, *options):
    (folder / "weigh.yaml").write_text(SPEC)
    run(*OPSMITH, "wheel", folder / "weigh.yaml", *options, "--name", name, "--out", folder / "dist")
    (wheel,) = (folder / "dist").iterdir()
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", folder / "site", wheel)
    return wheel, folder / "site"


@pytest.mark.slow
def test_its_ops_run_pickle_and_compile_without_a_compiler(tmp_path):
    wheel, site = installed(tmp_path, "team-ops", "silu", "--target", "emulator", "--version", "1.2")
    assert wheel.name.startswith("team_ops-1.2-py3-none-linux_")
    bare = {
        "PATH": "",
        "CXX": "/no/compiler",
        "OPSMITH_CACHE_DIR": str(tmp_path / "cache"),
        "OPSMITH_TARGET": "",
    }
    assert run(sys.executable, "-c", USER, site, **bare).stdout == "[[4.0, -4.0], [12.0, -8.0]]\n"
    assert not (tmp_path / "cache").exists()


@pytest.mark.slow
def test_another_card_is_told_the_cure(tmp_path, monkeypatch):
    require_target("nvidia")
    monkeypatch.syspath_prepend(installed(tmp_path, "hopper_ops", "--target", "nvidia", "--arch", "sm_90")[1])
    op = importlib.import_module("hopper_ops").weigh
    for target, card in (("nvidia", Gpu("A100", "sm_80")), ("amd", Gpu("MI300X", "gfx942"))):
        monkeypatch.setattr(prebuilt, "gpus", lambda _, card=card: (card,))
        with pytest.raises(
            BuildError, match=f"built for sm_90.* {card.name}.*--target {target} --arch {card.arch}"
        ):
            op.library_for(target)
    monkeypatch.setattr(prebuilt, "gpus", lambda _: (Gpu("B200", "sm_100"),))
    assert b"weigh_forward_tiled_bf16" in op.library_for("nvidia").path.read_bytes()
    assert op.library_for("nvidia").entry("weigh")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--name", "my ops"], "Python can import"),
        (["--name", "torch"], "would hide"),
        (["--name", "ops", "--version", "one"], "like 1.2.3"),
        (["--name", "ops", "--target", "nvidia", "--arch", "gfx942"], "not an architecture"),
    ],
)
def test_bad_options_are_named(options, cause, tmp_path):
    assert cause in run(*OPSMITH, "wheel", "silu", *options, "--out", tmp_path / "dist", status=2).stderr
    assert not (tmp_path / "dist").exists()
