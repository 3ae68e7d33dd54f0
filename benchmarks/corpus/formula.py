"""A formula of the corpus, as a spec and as PyTorch's op."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import yaml
from numpy.typing import NDArray

import opsmith
from corpus.edge_inputs import DOMAINS, edge_inputs
from opsmith.spec.model import Spec

Arrays = dict[str, NDArray[Any]]

_UPSTREAM = (1.0, -0.5, 0.25, 2.0)
_MODULES = {
    "math": math,
    "torch": torch,
    "F": torch.nn.functional,
    "S": torch.special,
    "LA": torch.linalg,
    "D": torch.distributions,
}


@dataclass(frozen=True)
class Formula:
    name: str
    source: str
    domains: Mapping[str, str]
    params: Mapping[str, float]
    forward: str
    pytorch: str

    @property
    def wrt(self) -> list[str]:
        return [name for name, domain in self.domains.items() if not DOMAINS[domain].is_discrete]

    @cached_property
    def inputs(self) -> Arrays:
        drawn = edge_inputs(self.domains, has_rows=", c)" in self.forward)
        return {n: x[:, 0].astype(np.int64) if self.domains[n] == "label" else x for n, x in drawn.items()}

    @cached_property
    def upstream(self) -> NDArray[np.float32]:
        shape = self._call({name: torch.tensor(x) for name, x in self.inputs.items()}).shape
        row = _UPSTREAM[: math.prod(shape[1:])]
        return np.tile(np.array(row, np.float32), shape[0]).reshape(shape)

    def spec(self, rewrite: bool) -> Spec:
        label = {"axes": ["r"], "dtype": "int64"}
        return opsmith.declare(
            f"corpus_{self.name}",
            axes={"r": f"{self.wrt[0]}.shape[:-1]", "c": f"{self.wrt[0]}.shape[-1:]"},
            inputs={name: label if d == "label" else ["r", "c"] for name, d in self.domains.items()},
            params={name: {"type": "float", "default": value} for name, value in self.params.items()},
            outputs={"y": ["r", "c"][: self.upstream.ndim]},
            forward=self.forward,
            backward={"wrt": self.wrt},
            rewrite=rewrite,
        )

    def by_opsmith(self, op: opsmith.Op[Any, Any]) -> Arrays:
        gradients = op.backward(dy=self.upstream, **self.inputs)
        return {"y": op.forward(**self.inputs).y} | {f"d{n}": getattr(gradients, f"d{n}") for n in self.wrt}

    def by_pytorch(self, dtype: torch.dtype = torch.float32, scale: float = 1) -> Arrays:
        """`scale` multiplies the inputs that take gradients, in float32."""
        tensors = {
            name: torch.tensor(x * np.float32(scale), dtype=dtype, requires_grad=True)
            if name in self.wrt
            else torch.tensor(x, dtype=None if x.dtype == np.int64 else dtype)
            for name, x in self.inputs.items()
        }
        y = self._call(tensors)
        gradients = torch.autograd.grad(y, [tensors[n] for n in self.wrt], torch.tensor(self.upstream).to(y))
        return {"y": y.detach().numpy()} | {
            f"d{n}": g.numpy() for n, g in zip(self.wrt, gradients, strict=True)
        }

    def _call(self, tensors: Mapping[str, torch.Tensor]) -> torch.Tensor:
        # Some points, and their neighbours, lie on or past the ends of a distribution's support.
        with patch.object(torch.distributions.Distribution, "_validate_args", False):
            result: torch.Tensor = eval(self.pytorch, {**_MODULES, **self.params, **tensors})
        return result


def load_corpus() -> dict[str, Formula]:
    corpus = {}
    for name, entry in yaml.safe_load(Path(__file__).with_name("formulas.yaml").read_text()).items():
        domains = {n: given for n, given in entry["inputs"].items() if isinstance(given, str)}
        params = {n: float(np.float32(given)) for n, given in entry["inputs"].items() if n not in domains}
        corpus[name] = Formula(name, entry["source"], domains, params, entry["forward"], entry["torch"])
    return corpus
