"""`python check_specialised.py OP...` checks these ops' specialised kernels under the sanitizers."""

import sys

from opsmith import loader
from support.catalogue_ops import catalogue_spec
from support.reader_calls import READERS, check_reader

ops = loader.load_specs([*map(catalogue_spec, sys.argv[1:])], "emulator", sanitize=True)
failures, schedules = [], set()
for case, layout, _ in READERS.values():
    if case.op in ops:
        op = ops[case.op].on(ops[case.op].builder.specialising_all("emulator"))
        # Without guard bands a stray access leaves its allocation, where the sanitizer sees it.
        failures += check_reader(op, case, layout, guarded=False).failures
        schedules |= {
            own.kernel.split("_")[-2] for own, entry in op.library.specialiser.found.items() if entry
        }
print(*sorted(schedules))
sys.exit("\n".join(failures) or 0)
