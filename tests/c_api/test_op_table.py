"""The table of ops in docs/differences.md is generated here. OPSMITH_UPDATE_DOCS=1 writes it anew."""

import os
import re
from collections import Counter

import pytest

from opsmith.compile import plan_op
from opsmith.render.c_api import op_api
from opsmith.spec import load_specs
from opsmith.verify import verify_spec
from support.processes import CHECKOUT

PAGE = CHECKOUT / "docs" / "differences.md"
TABLE = re.compile(r"^\| Op \| C entry points \|.*?\n(?=\n|\Z)", re.MULTILINE | re.DOTALL)


def row(spec):
    api = op_api(spec, plan_op(spec).forward_needs_workspace)
    entries = (prototype.function for prototype in api.prototypes if not prototype.function.query_of)
    names = ", ".join(f"`{entry.name}`{'†' * entry.takes_workspace}" for entry in entries)
    verdicts = Counter(
        f"{finding.verdict}{', as expected' * finding.expected_wrong}"
        for finding in verify_spec(spec)
        if not finding.is_derivation
    )
    status = "; ".join(f"{count} {verdict}" for verdict, count in sorted(verdicts.items()))
    return f"| [{spec.name}](../specs/{spec.name}.yaml) | {names} | {status} |\n"


@pytest.mark.slow
def test_the_table_of_ops_is_true():
    table = "| Op | C entry points | Documented gradients |\n| --- | --- | --- |\n" + "".join(
        map(row, load_specs([]))
    )
    if os.environ.get("OPSMITH_UPDATE_DOCS") == "1":
        PAGE.write_text(TABLE.sub(lambda _: table, PAGE.read_text()))
    assert TABLE.findall(PAGE.read_text()) == [table]
