"""The greedy learner's constants, each with its reason. Gains and penalties are in nats."""

# Candidates. Every one is run over all the moments, so their number sets a fit's time.
MOST_CELLS = 24_000_000  # moments times latches
LEAST_ROOM = 300  # latches of two events, however many cells the others take
MOST_STEPS = 40_000_000  # instructions run for the latches that name two events
MOST_PAIRS = 600  # of those latches, where the two limits above would allow more
MOST_NEIGHBOURING = 1200  # pairs of events of which one directly follows the other
MOST_ORDERS = 120  # latches of the order of two events, the best of a cheap test of them all
MOST_MATCHES = 200  # pairs of events whose values are compared, over all columns
MOST_SHORTLISTED = 24  # latches of the clock and of matches, the best of a trial on a sample
LEAST_SHORTLISTED_GAIN = 4.0  # beyond that of their events' occurring at all
MOST_COUNTED = 1500  # events that get a count, the commonest first
MOST_DESCRIBED = 64  # events that also get latches for times and values
MOST_CATEGORIES = 254  # a bin is a byte, and two are for "unknown" and "any other"
LEAST_CASES = 4  # A latch that fewer cases set cannot save its penalty.

# Penalties: about the log of how many such tests were tried, so that luck seldom saves as much.
TEST_PENALTY = 3.5
NAME_PENALTY = 0.75  # for naming an event or a column, times the log of how many there are
DETAIL_PENALTY = 0.5  # for a summary of values, "directly after" or "the third latest"
THRESHOLD_PENALTY = 1.5
CATEGORY_PENALTY = 0.9  # for each that a test lists, times the log of how many there are
EVENT_PENALTY = 3.0  # for "or", and for each event past two: one more thing to keep in mind
COMMON_PENALTY = 0.2  # times the share of the cases for which a rule holds
# Each nat of penalty also costs this share of a rule's gain. In a large log any clause saves its
# penalty, and a person would not repeat one that adds less than a twentieth.
SHARE_PENALTY = 0.006
JOIN_PENALTY = 1.5  # for each "and"
CLAUSE_PENALTY = 3.0  # for "after" or "before" on anything but an occurrence; twice that on a count
NEVER_PENALTY = 0.5  # for the opposite of an occurrence
NEGATION_PENALTY = 3.0  # for any other opposite, such as "unknown or not over 5"
DIGIT_PENALTY = 0.7  # for each step by which a threshold is less round
CLASS_PENALTY = 1.5  # for each class whose weight a rule moves, where there are over two

# Scanning.
# The curvature of this many typical cases is added to a rule's, so that a handful earns little. In
# a model that is seldom wrong that is next to none, and there a handful of errors is a pattern.
DAMPING_CASES = 10
DAMPING_RANGE = 0.05, 1.0
LEAST_INFLATION = 0.25  # A rule that holds briefly has more evidence than its weight says.
MOST_SCANNED_CLASSES = 8  # Longer rules are sought for the worst-fitted classes alone.
MOST_TESTS = 3  # A person does not repeat a longer rule.
MOST_LISTED = 8  # categories in one test
BEAM = 4  # conjunctions that are extended at each length
PROMISING = 128  # latches that are scanned under them
STUMPS = 24  # single tests that a scan proposes

# Strong rules. A level is the share that a rule needs of the z-score that would save its penalty.
MOST_STRONG = 24  # beyond one for each class; weak rules do the rest more cheaply
FIRST_REVISED = 3  # These are revised at once, since later rules would patch up their faults.
MOST_REVISED = 8  # Those that a user reads are worth a search among their neighbours.
REVISIONS = 3  # changes to one rule in a row
MOST_NEIGHBOURS = 16  # events that a revision may add to a latch
ROUNDING_LOSS = 1.0  # that a rounder threshold may cost
UNVALIDATED_LEVEL = 1.1  # With no cases to check them on, rules must save more.
STAGE_LEVEL = 0.6  # Few such tests are tried, and the baseline should be hard to beat.
LEAST_DISPERSION = 1e-4  # of a number that rules give exactly
LUCK = 1.5  # times its penalty: the part of a rule's gain that is put down to its being chosen
# A larger model's scores have little noise, so rules that learn from them need show little. Only
# the share of their gain then keeps them short.
TAUGHT_LEVEL = 0.15
TAUGHT_SHARE_PENALTY = 0.03
SWAPS = 4  # times that rules are added beyond a limit, and the least needed dropped
MOST_SWAPPED = 3  # rules at one time
LEAST_SWAP_GAIN = 0.1

# Ridges: a weight w with the ridge r adds r w^2 / 2 to the loss.
LEAST_RIDGE = 0.1  # keeps the weights of a faultless rule finite
MOST_SHRINKAGE = 6.0  # twice the nats that a ridge may add
RELAXATIONS = 4  # times that a refit may lower the ridges and begin again
# Shares of a rule's curvature. Validation chooses for the rules that a user gives: a few ideas of
# their own want none, and the hundreds of an earlier model want much.
GIVEN_SHRINKAGES = 0.0, 0.3, 1.0
FINDING_SHRINKAGE = 1.0  # A finding was chosen among many too. A refit relaxes this as it deserves.
MOST_CORRELATION = 0.85  # of another rule with a finding

# Weak rules.
WEAK_LEVELS = 0.8, 0.65, 0.54, 0.45, 0.38, 0.32, 0.26, 0.21, 0.16, 0.12
SCANS_PER_LEVEL = 5
EARLY_STAGES = 4.0, 12.0  # events
WEAK_RIDGE = 0.6  # a share of a weak rule's curvature, which spreads weight over similar rules
MOST_WEAK = 800  # Prediction, SQL and the monitor all slow down with each.
