"""`python check_library.py OP LIBRARY` checks a catalogue op's kernels as another build of them has them."""

import sys
from pathlib import Path

import opsmith
from opsmith.check import Checker
from opsmith.paths import SPECS
from opsmith.run import Library
from opsmith.spec import load_spec

path = SPECS / f"{sys.argv[1]}.yaml"
spec = load_spec(path)
checker = Checker(opsmith.load(path, "emulator").on(Library(Path(sys.argv[2]), "emulator")), spec)
sys.exit("\n".join(checker.check_variant(spec.variants[0]).failures) or 0)
