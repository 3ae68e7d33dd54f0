"""Markers, and the catalogue built once for all tests."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.processes import CHECKOUT

# Tests run on the emulator unless told otherwise, and keep out of the user's cache.
os.environ.setdefault("OPSMITH_TARGET", "emulator")
os.environ.setdefault("OPSMITH_CACHE_DIR", str(CHECKOUT / "build" / "cache"))


def pytest_configure(config):
    # A shell's background job ignores SIGINT, as would its children, and some tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "slow: too heavy for `make test`; .ci/run runs it")
    config.addinivalue_line("markers", "gpu: needs a card, and OPSMITH_TARGET=amd or nvidia")


def pytest_collection_modifyitems(config, items):
    if os.environ["OPSMITH_TARGET"] == "emulator":
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("gpu")])
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]


@dataclass(frozen=True)
class Catalogue:
    target: str
    sources: Path
    library: Path
    include: Path


@pytest.fixture(scope="session")
def target():
    return os.environ["OPSMITH_TARGET"]


@pytest.fixture(scope="session")
def catalogue(target, tmp_path_factory):
    """The library of generated/. xdist workers share the compiling through the object cache."""
    from opsmith.build import build_library

    sources, out = CHECKOUT / "generated", tmp_path_factory.mktemp("catalogue")
    return Catalogue(target, sources, build_library(sources, out, target), out / "include")
