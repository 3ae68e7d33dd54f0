"""docs/spec-language.md says what the parser does."""

import re

from opsmith.plan import kernels, planner, stages
from opsmith.spec import limits, parse_spec
from opsmith.spec.translate import SPELLINGS
from opsmith.spec.yaml import declarations, layers
from support.processes import CHECKOUT
from support.spec_text import refusal

PAGE = (CHECKOUT / "docs" / "spec-language.md").read_text()
EXAMPLES = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)


def test_its_examples_are_specs():
    assert [parse_spec(text).name for text in EXAMPLES] == ["rms_norm", "squared_error"]


def test_its_error_is_the_real_one():
    error = refusal(EXAMPLES[0].replace("rstd * weight", "rstd * wieght"))
    assert str(error).replace("<spec>", "rms_norm.yaml") in PAGE


def test_it_names_every_key_function_and_limit():
    keys = [*layers.SPEC_KEYS, *layers.BACKWARD_KEYS, *layers.DOCUMENTED_KEYS, *declarations.INPUT_KEYS]
    for name in [*keys, *declarations.PARAM_KEYS, *declarations.DTYPES, *SPELLINGS]:
        assert re.search(rf"`{name}\b", PAGE), name
    stated = re.findall(r"\| ([\d,]+) \|\n", PAGE[PAGE.index("| Limit |") :])
    in_prose = ("CHARACTERS_PER_NODE", "SUM_BLOCK")
    actual = [value for name, value in vars(limits).items() if name.isupper() and name not in in_prose]
    actual += [kernels.MAX_OPERANDS, planner.MAX_TEMPORARIES, stages.MAX_STAGES]
    assert sorted(int(text.replace(",", "")) for text in stated) == sorted(actual)
