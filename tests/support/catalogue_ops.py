"""The catalogue's specs and built ops, for the target under test."""

import os
from functools import cache

from opsmith import loader
from opsmith.paths import SPECS
from opsmith.spec import load_spec

TARGET = os.environ["OPSMITH_TARGET"]
ON_CARD = TARGET != "emulator"


@cache
def catalogue_spec(name):
    return load_spec(SPECS / f"{name}.yaml")


@cache
def catalogue_ops():
    return loader.load_specs([], TARGET)


def catalogue_op(name):
    return catalogue_ops()[name]
