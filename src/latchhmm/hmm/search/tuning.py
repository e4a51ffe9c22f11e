"""The search's settings, each with its reason. They trade time for reliability; the priors that
decide which model is best are in `description`."""

# Work is counted in arcs times steps, for eight runs: a few nanoseconds each. Limits on work,
# unlike limits on time, give the same model on every machine.
WORK_PER_CALL = 60_000  # Python's own share of an update
CHEAP_UPDATE = 600_000  # Below this, four times the starts take little more time.
COSTLY_UPDATE = 2_000_000  # Above this, a greedy search of races is cheaper than Baum-Welch.
WORK_PER_EDIT_ROUND = 40_000_000  # so that a costly problem tries only the boldest edits
WORK_PER_PRUNING = 250_000_000  # so that pruning a hopeless run leaves work for others
WORK_BESIDE_RULES = 1_000_000_000  # a few seconds, where other learners will have their turn
WORK_ALONE = 2_000_000_000  # where the block is the classifier's only model

# Shapes. An update's cost grows with the arcs, and past these no fit would take seconds.
MOST_AUTO_ARCS = 3200
MOST_AUTO_VALUES = 40
MOST_AUTO_LATCHES = 6
SMALL_ARCS = 30  # To fail in a structure this small says nothing of larger ones.

# Successive halving
HALVING_STEPS = 150_000  # a sample that ranks starts as all the data would
HALVING_SEQUENCES = 300  # at least, however long they are
SHARP_STEPS = 30_000  # enough, where the rule is known to be sharp
FEWEST_UPDATES = 20  # that tell good starts from bad ones
MOST_UPDATES = 60  # Pruning finishes a run that is still creeping by then.
ROUNDING_UPDATES = (3, 5, 8, 12, 20)  # A clean rule shows early, long before EM converges.
NEARLY_CERTAIN = 0.05  # the share left undecided at which an exact rule is worth a last try
FIRST_STOP = 8  # updates before any start is given up on, since sticky ones gain late
FIRST_HALVING = 12
HALVING_INTERVAL = 4
FEWEST_RUNS = 8  # They fill one SIMD register, so fewer would be no faster.

# Pruning
MOST_TESTED_INPUTS = 64  # Each takes a lane, and no block that can be read has more.
MOST_EDITS = 400  # in a round, since each is a copy of the moves
ROUNDINGS = (
    (0.3, 0.0, 0.999), (1, 0.0, 0.99), (3, 0.0, 0.95), (10, 0.0, 0.9),
    (1, 0.02, 0.9), (1, 0.1, 0.8), (2, 0.25, 0.6), (0.3, 0.0, 0.0),
)  # fmt: skip
"""From gentle to crisp, one for each lane: the least count and probability of a move that is kept,
and the share of its row at which it becomes certain."""

# Leads, for outputs at any step
MOST_LEADS = 48  # A view of more inputs is hardly shorter than the data.
LEAD_CELLS = 4_000_000  # inputs times contexts times symbols, to bound the memory
LEAD_STEPS = 1_000_000  # a sample large enough for a rare context
LEAD_SEQUENCES = 1000
MOST_RACE_CONTEXTS = 32  # The greedy search of races fits a regression for each.

# Leads, for labels: the decision tree
TREE_STEPS = 300_000  # a sample that takes tens of milliseconds
TREE_CASES = 3000
TREE_FEWEST_CASES = 400
TREE_INPUTS = 256  # The commonest are tested. A rarer one that matters must come as a hint.
TREE_SPLITS = 48  # enough to tell apart the values of the widest latch
SPARE_LEADS = 14  # inputs that the tree may name, beyond one for each class
SPLIT_MARGIN = 3.0  # nats beyond the luckiest test, so that noise seldom splits
LEAST_LOSS = 8.0  # nats; a node that loses fewer can have no significant split
PROBED_SHARE = 0.05  # of the loss, that a leaf must hold to be worth the dearer tests
WEAK_SHARE = 0.03  # of the loss; a root whose best split saves less gets the dearer tests too
CORRELATED_CLASSES = 8  # Shortlists look at the commonest, to keep many classes cheap.
# Tests of pairs grow with the square of these, and tests of two pairs with the fourth power.
ORDERED_INPUTS = 16
TRIGGERS = 12
INPUTS_AFTER_TRIGGER = 4
PAIRED_INPUTS = 24
TRIGGER_REPEATS = 2  # Each more takes another pass over the steps, and another latch.
PAIRED_CASES = 256  # on each side; enough to pick out an interaction with 30% of labels wrong

# When the tree promises an exact rule
FEW_LEADS = 4  # A view of so few inputs is quick to search, whatever comes of it.
SHARP_SHARE = 0.2  # of the loss; an exact rule saves 0.28 when 20% of two classes' labels are wrong
FAINT_SHARE = 0.1  # and 0.12 when 30% are
JOINT_SHARE = 0.5  # of the loss, saved by tests of several inputs: what coupled latches are for
UNEVEN_SHARE = 0.02  # of the loss left, that may come from leaves that the tree left unfinished
RIVAL_SHARE = 0.1  # of the loss, by which a tree may trail other rules and its block catch up
MOST_HINTS = 12  # that are tried beside the tree's leads; more would make the view long again
RETRIES = 3  # of a view, while the tree shows a rule that the starts have missed
CLEAR_SAVING = 40.0  # nats saved by the tree; fewer would hardly pay for naming its inputs
