"""What a block's states say, as rules, where latches can say the same."""

from latchhmm.latches.comparisons import Comparison
from latchhmm.latches.language import conditions
from latchhmm.latches.language.conditions import Condition, InState, Last, Occurrence, Occurs
from latchhmm.latches.latch import Latch
from latchhmm.latches.registers import Codes
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import Event


def as_rules(condition: Condition, n_inputs: int) -> list[Rule] | None:
    """One for each alternative, or None if a test needs more memory than one latch has."""
    rules = []
    for alternative in condition:
        tests = [_as_test(test, n_inputs) for test in alternative]
        if any(test is None for test in tests):
            return None
        rules.append(Rule(tuple(test for test in tests if test is not None)))
    return rules


def _as_test(test: conditions.Test, n_inputs: int) -> Test | None:
    def some(events: Codes) -> Codes:
        return events if len(events) < n_inputs else ()

    if isinstance(test, InState):
        return None
    if isinstance(test, Last):
        latch = Latch(Event(events=some(test.among)), "last")
        return Test(latch, Comparison("in", among=test.events), test.holds)
    if not isinstance(test, Occurs):
        return test
    own = test.occurrence
    after = own.after[0].events if own.after else ()
    if own.before or len(own.previous) > 1 or own.after not in ((), (Occurrence(after),)):
        return None
    trigger = Event(events=some(own.events), previous=own.previous[0] if own.previous else None)
    latch = Latch(trigger, after=after, until=own.unless)
    return Test(latch, Comparison(">=", float(own.times)), test.holds)
