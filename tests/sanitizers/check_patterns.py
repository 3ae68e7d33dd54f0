"""`python check_patterns.py OP...` checks these pattern specs' calls in a build with the sanitizers."""

import sys

from opsmith import loader
from support.pattern_calls import PATHS
from support.pattern_ops import pattern_spec

ops = loader.load_specs([*map(pattern_spec, sys.argv[1:])], "emulator", sanitize=True)
outcomes = [call.check(ops[call.op]) for call in PATHS.values() if call.op in ops]
print(f"{len(outcomes)} calls")
sys.exit("\n".join(failure for outcome in outcomes for failure in outcome.failures) or 0)
