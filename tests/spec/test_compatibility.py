"""Specs of format 1 keep their meaning. Those in format_1/ are frozen: add more, but never edit one."""

from pathlib import Path

from opsmith.spec import load_spec
from opsmith.spec.printing import to_text

FROZEN = Path(__file__).parent / "format_1"


def meaning_of(path):
    spec = load_spec(path)
    yield f"# {path.relative_to(FROZEN).as_posix()}"
    yield f"params: {[(param.name, param.type, param.default) for param in spec.params]}"
    yield f"entries: {[entry.name for entry in spec.entries]}"
    for variant in spec.variants:
        tensors = (*variant.inputs, *variant.outputs, *variant.saved)
        yield f"{variant.label}: " + " ".join(
            f"{tensor.name}[{','.join(tensor.loops)}]" for tensor in tensors
        )
        yield f"  wrt {' '.join(variant.wrt)}; reads {' '.join(variant.reads)}"
        for block in (variant.forward, *(formula.statements for formula in variant.documented)):
            yield from (f"  {statement.name} = {to_text(statement.expr)}" for statement in block)


def test_frozen_specs_mean_what_they_did():
    found = [line for path in sorted(FROZEN.glob("*/*.yaml")) for line in meaning_of(path)]
    assert found == (FROZEN / "meaning.txt").read_text().splitlines()
