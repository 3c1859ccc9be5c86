"""What a spec may not exceed."""

FILE_BYTES = 4 << 20
TENSORS = 16
SCALARS = 16
RANK = 16
NESTING = 100  # of brackets within an op, and of ops that call ops
NODES = 100_000  # of an op, and items of a list
FORMS = 5_000  # of one definition; enough for three variables over all dtypes
INDICES = 128  # of an op, after inlining
ORDER = 4
COUPLED = 32  # recurrences that read each other
DEGREE = 1_000_000
ERRORS = 10_000  # in one run
CONSTANT_BITS = 8192  # of a numerator or a denominator

TOO_MANY_NODES = f"an op may have at most {NODES:,} nodes after inlining"
