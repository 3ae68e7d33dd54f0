"""Reads the YAML of a spec: its files, keys, declarations and modes."""
