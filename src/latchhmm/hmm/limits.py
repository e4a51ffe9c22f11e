"""How large a model may be. What can be fitted can be stored, and the reverse."""

from latchhmm.hmm.structure import Structure

FILE_BYTES = 256 * 2**20
COMPONENTS = 16  # in one block
VALUES = 2048  # of one component
TABLE_CELLS = 2**26  # see `table_cells`
WEIGHT = 1e6  # A logit of 750 is already certain, and sums of these cannot overflow.
NUMBER = 1e300  # The same for the weights of a predicted number, which come in any unit.
RULES = 100_000


def table_cells(structure: Structure, n_inputs: int) -> int:
    """The numbers in the largest table that inference builds for a block. Allocates nothing."""
    n_states = structure.n_states
    n_rows = sum(n_states // n if kind == "latch" else n_states for kind, n in structure.components)
    per_input = max(structure.n_arcs, n_rows * structure.width)
    return (n_inputs + 1 + len(structure.components)) * per_input


def is_within_limits(structure: Structure, n_inputs: int) -> bool:
    return (
        len(structure.components) <= COMPONENTS
        and structure.width <= VALUES
        and table_cells(structure, n_inputs) <= TABLE_CELLS
    )
