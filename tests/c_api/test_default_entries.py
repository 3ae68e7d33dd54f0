"""The entry points of specs that have no `c_api`."""

from pathlib import Path

import pytest
import torch

from opsmith.build import build_library
from opsmith.compile import compile_specs
from opsmith.render import write_tree
from opsmith.spec import load_specs
from support import pytorch_ops
from support.c_api import C99, CXX11, Api, Null, Refused, compile_c, leaves, poisoned
from support.tensors import Draw, assert_close, tensor

SPECS = sorted((Path(__file__).parent / "specs").glob("*.yaml"))


@pytest.fixture(scope="module")
def built(target, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    write_tree(compile_specs(load_specs(SPECS)), folder / "sources")
    return build_library(folder / "sources", folder, target), folder / "include" / "miopen" / "miopen.h"


@pytest.fixture(scope="module")
def own(built):
    return Api(*built)


def names(api, function):
    return " ".join(name for _, name in api.prototypes[function])


def test_signatures_follow_miopens_conventions(api):
    assert names(api, "opsmithAddRmsNormForward") == (
        "handle xDesc x residualDesc residual weightDesc weight epsilon yDesc y hDesc h rstdDesc rstd"
    )
    assert (
        names(api, "opsmithGetGeluBackwardWorkspaceSize")
        == "handle approximate dyDesc xDesc dxDesc sizeInBytes"
    )
    assert names(api, "opsmithGeluBackward") == (
        "handle approximate workspace workspaceSizeInBytes dyDesc dy xDesc x dxDesc dx"
    )


def own_arguments(t):
    return {
        "add_rms_norm": {"x": t.normal(3, 40), "residual": t.normal(3, 40), "weight": t.normal(40)},
        "cross_entropy": {"logits": t.normal(3, 40), "target": tensor([4, -100, 39], torch.int64)},
        "gelu": {"x": t.normal(3, 40)},
        "silu": {"x": t.normal(3, 40)},
        "swiglu": {"gate": t.normal(3, 40), "up": t.normal(3, 40)},
        "rope_half": {"x": t.normal(2, 3, 8), "cos": t.normal(3, 8), "sin": t.normal(3, 8)},
    }


@pytest.mark.parametrize(
    ("op", "scalars", "modes"),
    [
        ("add_rms_norm", {"epsilon": 0.25}, {}),
        ("cross_entropy", {"ignore_index": -100}, {}),
        ("gelu", {}, {"approximate": "none"}),
        ("gelu", {}, {"approximate": "tanh"}),
        ("silu", {}, {}),
        ("swiglu", {}, {}),
        ("rope_half", {}, {}),
    ],
)
def test_the_catalogues_default_entry_points(api, op, scalars, modes):
    draw, stem = Draw(), "opsmith" + op.title().replace("_", "")
    inputs = own_arguments(draw)[op]
    exact = {name: leaves(value)[0] if value.is_floating_point() else value for name, value in inputs.items()}
    outputs, saved = getattr(pytorch_ops, op)(**exact, **scalars, **modes)
    upstream = {f"d{name}": draw.normal(*value.shape) for name, value in outputs.items()}
    torch.autograd.backward(list(outputs.values()), [value.double() for value in upstream.values()])

    taken = names(api, f"{stem}Backward").split()
    wanted = (
        outputs | saved | {f"d{name}": value.grad for name, value in exact.items() if f"d{name}" in taken}
    )
    results = {name: poisoned(*value.shape) for name, value in wanted.items()}
    given = inputs | scalars | upstream | results
    given |= {mode: stem + mode.title() + value.title() for mode, value in modes.items()}
    api.call(f"{stem}Forward", **given)
    api.call(f"{stem}Backward", **given)
    assert len(wanted) > len(outputs | saved)
    for name, want in wanted.items():
        assert_close(results[name], want, name, 4)


@pytest.mark.parametrize("language", [C99, CXX11], ids=["c99", "c++11"])
def test_names_and_spec_text_cannot_break_the_header(built, tmp_path, language):
    source = tmp_path / "user.c"
    source.write_text(f'#include <errno.h>\n#include <stdio.h>\n#include "{built[1]}"\n')
    compile_c(source, language, "-fsyntax-only", "-trigraphs")
    assert "#error spec text became code" in built[1].read_text()


def test_keywords_and_taken_names_still_work(own):
    x, old, chosen = Draw().normal(3, 5), Draw(seed=1).normal(3, 5), tensor([True, False, True], torch.bool)
    y, sums = old.clone(), poisoned(3)
    parameters = [name for _, name in own.prototypes["opsmithNewForward"]]
    values = [own.handle, "opsmithNewSwitchDefault", 0.5, *described(own, x, Null(), chosen), 3.0, 7.0, False]
    values += [2.0, *described(own, y, sums)]
    own.opsmithNewForward(**dict(zip(parameters, values, strict=True)))
    assert_close(y, 0.5 * chosen[:, None] * (6 * x.double() + 7) + 2 * old.double())
    assert_close(sums, 6 * x.double().sum(1))


def described(api, *tensors):
    return [item for t in tensors for item in (api.descriptor(None if isinstance(t, Null) else t), t)]


def test_a_backward_gets_the_descriptor_and_the_params_that_it_needs(own):
    assert names(own, "opsmithRowSumBackward") == (
        "handle workspace workspaceSizeInBytes dyDesc dy xDesc split doffsetDesc doffset"
    )
    dy, doffset = Draw().normal(2, 3), poisoned(2, 3)
    own.opsmithRowSumBackward(dy=dy, x=Null(poisoned(2, 3, 4, 5)), split=-2, doffset=doffset)
    assert_close(doffset, 20 * dy.double())
    with pytest.raises(Refused, match="the shape of x is needed"):
        own.opsmithRowSumBackward(dy=dy, x=Null(), split=2, doffset=doffset)


@pytest.mark.parametrize(
    ("shape", "top", "height", "left"),
    [((4, 5), 1, 2, 1), ((4, 5), 3, 2**63 - 1, 4), ((4, 5), 9, 2, 0), ((1, 5), 1, 1, 0), ((4, 1), -1, 3, -2)],
)
def test_a_clipped_result_is_blended_once_inside_its_window_and_out(own, shape, top, height, left):
    x, old = Draw().normal(*shape), Draw(seed=1).normal(*shape)
    y = old.clone()
    own.opsmithWindowForward(alpha=2.0, x=x, top=top, height=height, left=left, beta=0.5, y=y)

    window = slice(max(top, 0), min(top + height, 99)), slice(max(left, 0), left + 2)
    want = 0.5 * old.double()
    want[window] += 2 * (x[window].double() + torch.arange(len(x[window]), device=x.device)[:, None])
    assert_close(y, want)


def test_a_clipped_result_cannot_be_its_input(own):
    x = Draw().normal(4, 5)
    with pytest.raises(Refused, match="y overlaps x, and cannot be computed in place"):
        own.opsmithWindowForward(alpha=1.0, x=x, top=1, height=2, left=0, beta=0.0, y=x)
