"""The JSON Schema for editors agrees with the parser."""

import json

import pytest
import yaml

from opsmith.dtypes import PARAM_TYPES
from opsmith.paths import SPECS, catalogue_paths
from opsmith.spec import c_api
from opsmith.spec.yaml import declarations, layers, parser
from support.spec_text import refusal, spec_with

jsonschema = pytest.importorskip("jsonschema")
SCHEMA = json.loads((SPECS / "spec.schema.json").read_text())
DEFINITIONS = SCHEMA["definitions"]


@pytest.mark.parametrize("path", catalogue_paths(), ids=lambda path: path.stem)
def test_the_catalogue_is_valid(path):
    jsonschema.Draft7Validator(SCHEMA).validate(yaml.safe_load(path.read_text()))


def test_it_has_the_parsers_keys_and_types():
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    assert set(SCHEMA["properties"]) == set(layers.SPEC_KEYS)
    for name, keys in {
        "axis": declarations.AXIS_KEYS,
        "input": declarations.INPUT_KEYS,
        "result": declarations.RESULT_KEYS,
        "param": declarations.PARAM_KEYS,
        "mode": parser.MODE_KEYS,
        "mode_value": layers.MODE_VALUE_KEYS,
        "backward": layers.BACKWARD_KEYS,
        "documented": layers.DOCUMENTED_KEYS,
        "entry": c_api.ENTRY_KEYS,
    }.items():
        assert set(DEFINITIONS[name]["properties"]) == set(keys), name
    assert set(DEFINITIONS["param_type"]["enum"]) == set(PARAM_TYPES)
    assert set(DEFINITIONS["dtype"]["enum"]) == set(declarations.DTYPES)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("outputs", "output"),
        ("int64", "long"),
        ("probe", "a-b"),
        ("default: 2", "default: two"),
        ("x.shape", "x"),
    ],
)
def test_it_refuses_what_the_parser_refuses(old, new):
    good = spec_with("y = x")
    validator = jsonschema.Draft7Validator(SCHEMA)
    assert validator.is_valid(yaml.safe_load(good))
    assert not validator.is_valid(yaml.safe_load(good.replace(old, new)))
    refusal(good.replace(old, new))
