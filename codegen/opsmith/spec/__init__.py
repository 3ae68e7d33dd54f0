"""The first stage: from a YAML file to a checked, frozen `Spec`."""

from opsmith.spec.yaml.parser import load_spec, load_specs, parse_formula, parse_spec

__all__ = ["load_spec", "load_specs", "parse_formula", "parse_spec"]
