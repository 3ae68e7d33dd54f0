"""How large a spec may be. docs/spec-language.md lists these, and a test holds the two together."""

FILE_BYTES = 1 << 20
YAML_NESTING = 32
YAML_NODES = 20_000  # An alias counts as the nodes that it stands for.
INCLUDES = 64
NAME_LENGTH = 64
VARIANTS = 256
STATEMENTS = 5_000
EXPRESSION_NESTING = 100
EXPRESSION_TERMS = 5_000
SPEC_TERMS = 100_000
CONSTANT_BITS = 4_096
EXPONENT = 1_024

# A kernel's arguments have room for this much.
LOOPS = 16
PAIR_LOOPS = 2
PARAMS = 16
SLOTS = 64
