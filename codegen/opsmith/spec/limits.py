"""How large a spec may be. docs/spec-language.md lists these, and a test holds the two together."""

FILE_BYTES = 1 << 20
YAML_NESTING = 32
YAML_NODES = 20_000  # An alias counts as the nodes that it stands for.
CHARACTERS_PER_NODE = 100  # Long text counts as several nodes, so that aliases cannot multiply it.
INCLUDES = 64
NAME_LENGTH = 64
VARIANTS = 256
STATEMENTS = 5_000
EXPRESSION_NESTING = 100
LINE_TOKENS = 2_000
EXPRESSION_TERMS = 10_000
SPEC_TOKENS = 200_000  # Lines that several variants share count once for each.
CONSTANT_BITS = 4_096
EXPONENT = 1_024
ORDER = 8  # Of the derivative that `polygamma(n, x)` stands for.
SUM_BLOCK = 32
AXIS_SIZE = 1 << 40  # Of a computed axis; kLargestSize in runtime/host/validate/sizes.h.

# A kernel's arguments have room for this much.
LOOPS = 16
PAIR_LOOPS = 2
PARAMS = 16
SLOTS = 64
