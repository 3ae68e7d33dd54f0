"""The libraries that a wheel brings along, so that its ops need no compiler."""

import importlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opsmith import __version__
from opsmith.build.targets import gpus, resolve_target
from opsmith.console import Progress
from opsmith.errors import BuildError
from opsmith.run.builder import Builder
from opsmith.run.library import Library


def library_file(target: str) -> str:
    return f"lib/{target}.so"


class Prebuilt(Builder):
    """Beside that for `target`, there is always the emulator's, which serves CPU and fake tensors."""

    def __init__(self, package: str, version: str, identity: str, target: str, archs: Sequence[str]) -> None:
        if version != __version__:
            raise BuildError(f"{package} needs opsmith {version}, and this is {__version__}; build it again")
        super().__init__(dict)
        self._package, self._target, self._archs = package, target, archs
        self.identity = identity

    def __reduce__(self) -> tuple[object, ...]:
        return _builder_of, (self._package,)

    def library(self, target: str | None, progress: Progress | None = None) -> Library:
        if target is None and not os.environ.get("OPSMITH_TARGET"):
            target = self._target if gpus(self._target) else "emulator"
        target = resolve_target(target)
        if target not in self._libraries:
            self._check_cards(target)
            folder = Path(str(importlib.import_module(self._package).__file__)).parent
            self._libraries[target] = Library(folder / library_file(target), target)
        return self._libraries[target]

    def _check_cards(self, target: str) -> None:
        cards = gpus(target)
        is_served = not cards or any(_runs_on(arch, card.arch) for arch in self._archs for card in cards)
        if target == "emulator" or (target == self._target and is_served):
            return
        built = ", ".join(self._archs) or "the emulator"
        here = " and ".join(dict.fromkeys(f"{card.name} ({card.arch})" for card in cards)) or target
        archs = "".join(dict.fromkeys(f" --arch {card.arch}" for card in cards))
        cure = f"build it again with `opsmith wheel --target {target}{archs}`"
        raise BuildError(f"{self._package} was built for {built}, and cannot run on {here}; {cure}")


def _runs_on(built: str, card: str) -> bool:
    """NVIDIA's libraries hold PTX, which later cards run too, unless its architecture has a suffix."""
    numbers = [re.fullmatch(r"sm_(\d+)", arch) for arch in (built, card)]
    if numbers[0] and numbers[1]:
        return int(numbers[0][1]) <= int(numbers[1][1])
    return card in (built, built[:-1] if built.startswith("sm_") else built)


def _builder_of(package: str) -> Any:
    return importlib.import_module(package).__builder__
