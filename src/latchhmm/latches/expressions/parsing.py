"""From an expression to a rule. docs/expressions.md has the language."""

import ast
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from msgspec.structs import replace

from latchhmm.errors import InputError
from latchhmm.latches import triggers
from latchhmm.latches.comparisons import KNOWN, OPPOSITES, Comparison
from latchhmm.latches.expressions import constants
from latchhmm.latches.expressions.syntax import Expression, suggestion
from latchhmm.latches.expressions.vocabulary import Vocabulary
from latchhmm.latches.latch import Latch
from latchhmm.latches.registers import Codes
from latchhmm.latches.rules import Rule, Test
from latchhmm.latches.triggers import MOST_REPEATS
from latchhmm.words import quoted

COUNTS = {"count": "count", "ago": "ago", "first_ago": "first ago"}
"""The functions that say which steps to take, by what their latch keeps."""
SUMMARIES = {
    "first": "first",
    "last": "last",
    "min": "least",
    "max": "most",
    "total": "total",
    "mean": "mean",
}
"""Those that first say which number of each step to keep."""

_OF_COLUMNS = {"value", "same", "same_as_first"}
_OF_TIME = {"wait", "silence", "age", "since", "since_first", "span", "hour", "weekday"}
_NUMBERS = {"event", *_OF_COLUMNS, *_OF_TIME}
_FUNCTIONS = {*COUNTS, *SUMMARIES, *_NUMBERS, "known", "between"}
_SCOPES = "after", "until", "cleared_by"
_OPERATORS: dict[type, str] = {
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.In: "in",
    ast.NotIn: "not in",
}
_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">=", "==": "==", "!=": "!="}
_NEGATED = OPPOSITES | {"==": "!=", "!=": "==", "in": "not in", "not in": "in"}
_NO_OR = (
    "a rule joins its tests with 'and'. Write a rule for each alternative, or list events or "
    'values, as in count(["A", "B"])'
)


class Needs(NamedTuple):
    """What reading must bring for some rules."""

    columns: tuple[str, ...]
    uses_time: bool


def needs(expressions: Iterable[Expression]) -> Needs:
    """Before any log is read. A name may yet turn out to be no column."""
    columns, uses_time = [], False
    for expression in expressions:
        nodes = list(ast.walk(expression.tree))
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        for call in calls:
            uses_time |= _function(call) in {*_OF_TIME, "ago", "first_ago", "between"}
            if _function(call) in {*SUMMARIES, *_OF_COLUMNS} and call.args:
                subject = call.args[0]
                if isinstance(subject, ast.Constant) and isinstance(subject.value, str):
                    columns.append(subject.value)
        called = {call.func for call in calls}
        columns += [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return Needs(tuple(dict.fromkeys(columns)), uses_time)


def parse_rule(expression: Expression | str, vocabulary: Vocabulary) -> Rule:
    """Its events are codes in the alphabet of the vocabulary's `Events`."""
    if not isinstance(expression, Expression):
        expression = Expression(expression)
    tests = _Parser(expression, vocabulary).tests(expression.tree, holds=True)
    return Rule(tuple(dict.fromkeys(tests)))


class _Relation(NamedTuple):
    subject: ast.expr
    operator: str
    other: ast.expr


class _PlacedError(InputError):
    """One whose message already says where."""


class _Parser:
    def __init__(self, expression: Expression, vocabulary: Vocabulary) -> None:
        self._expression, self._vocabulary = expression, vocabulary

    @contextmanager
    def _at(self, node: ast.expr | ast.keyword) -> Iterator[None]:
        """An error gets the place of the innermost node that was being read."""
        try:
            yield
        except _PlacedError:
            raise
        except InputError as error:
            raise _PlacedError(self._expression.error(node, str(error))) from None

    def _all(self, node: ast.expr, holds: bool, read: Callable[[Any, bool], list]) -> list:
        """What `read` makes of each part of a conjunction: a relation, or a bare call."""
        with self._at(node):
            if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
                return self._all(node.operand, not holds, read)
            if isinstance(node, ast.BoolOp):
                if isinstance(node.op, ast.And) != holds:
                    raise InputError(_NO_OR)
                return [one for part in node.values for one in self._all(part, holds, read)]
            if not isinstance(node, ast.Compare):
                return read(node, holds)
            if len(node.ops) > 1 and not holds:
                raise InputError(_NO_OR)
            return [one for relation in _relations(node) for one in read(relation, holds)]

    # Tests of what a latch holds

    def tests(self, node: ast.expr, holds: bool) -> list[Test]:
        return self._all(node, holds, self._test)

    def _test(self, part: ast.expr | _Relation, holds: bool) -> list[Test]:
        if isinstance(part, _Relation):
            return self._compared(part, holds)
        if _function(part) == "known":
            return [Test(self._latch(_arguments(part, 1, 1)[0]), KNOWN, holds)]
        latch = self._latch(part)
        if latch.unit not in ("count", "match"):
            raise InputError("this must be compared with something, or put in known()")
        return [Test(latch, Comparison(">=", 1.0), holds)]

    def _compared(self, relation: _Relation, holds: bool) -> list[Test]:
        subject, operator, other = relation
        if _function(subject) == _function(other) == "count":
            latch = self._difference(subject, other)
            other = ast.copy_location(ast.Constant(0), other)
        else:
            latch = self._latch(subject)
        if operator in ("!=", "not in"):
            operator, holds = _NEGATED[operator], not holds
        if latch.keeps in SUMMARIES.values():
            may_shift = latch.keeps in ("first", "last") and latch.set_by.only is None
            trigger, comparisons = self._comparisons(latch.set_by, operator, other, may_shift)
            latch = replace(latch, set_by=trigger)
        else:
            comparisons = self._thresholds(latch.unit, operator, other)
        if latch.unit == "count" and comparisons[0] == Comparison(">=", 0.0) and operator == "==":
            return [Test(latch, Comparison(">=", 1.0), not holds)]
        if len(comparisons) > 1 and not holds:
            raise InputError("a number that differs is lower or higher: write a rule for each")
        return [Test(latch, comparison, holds) for comparison in comparisons]

    def _latch(self, node: ast.expr) -> Latch:
        with self._at(node):
            name = _function(node)
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
                return self._difference(node.left, node.right)
            if isinstance(node, ast.Call) and (name in COUNTS or name in SUMMARIES):
                latch = self._called(node, name)
            elif name == "age":  # By itself it is the case's age now, and not at some step.
                _arguments(node, 0, 0)
                latch = Latch(triggers.Event(), "first ago")
            else:
                latch = Latch(self._number(node), "last")
            return self._checked(latch)

    def _difference(self, left: ast.expr, right: ast.expr) -> Latch:
        counted, minus = self._latch(left), self._latch(right)
        is_plain = minus == Latch(triggers.Event(events=minus.set_by.events))
        if counted.keeps != "count" or not (is_plain and minus.set_by.events):
            raise InputError('only counts can be set against each other: count("A") - count("B")')
        return self._checked(replace(counted, keeps="difference", minus=minus.set_by.events))

    def _checked(self, latch: Latch) -> Latch:
        if flaw := latch.flaw():
            raise InputError(flaw)
        if latch.uses_time and not self._vocabulary.has_times:
            raise InputError("this tests time, and the log has none in use")
        if latch.uses_clock and not self._vocabulary.has_clock:
            raise InputError("this tests the hour or the weekday, and the log has no full dates")
        units = {part.unit for part in latch.set_by.parts}
        if "weekday" in units and not self._vocabulary.has_weekday:
            raise InputError("this tests the weekday, and the log's dates have no year")
        trigger: Any = latch.set_by
        if latch == Latch(trigger, "last") and trigger.unit in ("number", "category"):
            is_bare = not (trigger.events or trigger.only or trigger.also)
            if (
                is_bare
                and trigger.previous is None
                and self._vocabulary.is_attribute(trigger.column)
            ):
                return Latch(replace(trigger, is_attribute=True), "last")
        return latch

    def _called(self, call: ast.Call, name: str) -> Latch:
        arguments = list(call.args)
        number = None
        if name in SUMMARIES:
            number = self._number(arguments.pop(0)) if arguments else triggers.Event()
        events: Codes = ()
        if arguments and (
            constants.is_constant(arguments[0]) or isinstance(arguments[0], ast.Name)
        ):
            events = self._events(arguments.pop(0))
        guards = [guard for node in arguments for guard in self._all(node, True, self._guard)]

        options: dict[str, Any] = {}
        for keyword in call.keywords:
            with self._at(keyword):
                options[keyword.arg or ""] = self._option(keyword)
        previous = options.pop("previous", None)
        trigger = replace(_with_guards(number, guards), events=events, previous=previous)
        keeps: Any = (COUNTS | SUMMARIES)[name]
        return Latch(trigger, keeps, **options)

    def _option(self, keyword: ast.keyword) -> Any:
        if keyword.arg in _SCOPES:
            return self._events(keyword.value)
        if keyword.arg == "previous":
            return self._event(keyword.value)
        if keyword.arg == "nth":
            return constants.whole(constants.constant(keyword.value), 1, MOST_REPEATS)
        known = suggestion(keyword.arg or "", [*_SCOPES, "previous", "nth"], "options")
        raise InputError(f"there is no option {quoted(keyword.arg or '**')}. {known}")

    # Conditions on one step

    def _guard(self, part: ast.expr | _Relation, holds: bool) -> list[Any]:
        if isinstance(part, _Relation):
            operator = part.operator if holds else _NEGATED[part.operator]
            trigger, comparisons = self._comparisons(
                self._number(part.subject), operator, part.other
            )
            return [replace(trigger, only=comparison) for comparison in comparisons]
        if _function(part) == "between":
            return self._between(part, holds)
        if _function(part) == "known" and holds:
            return [self._number(_arguments(part, 1, 1)[0])]
        if constants.is_constant(part):
            raise InputError('several events go in one list, as in count(["A", "B"])')
        if _function(part) != "known" and (trigger := self._number(part)).unit == "match":
            return [replace(trigger, only=Comparison(">=" if holds else "<", 1.0))]
        raise InputError("a condition on the event is needed here, such as amount > 500")

    def _between(self, call: ast.expr, holds: bool) -> list[Any]:
        ends = [self._constant(node, constants.minute_of_day) for node in _arguments(call, 2, 2)]
        first, last = ends if holds else reversed(ends)
        start, late = divmod(first % (24 * 60), 60)
        length = (last - first) % (24 * 60)
        if not 0 < length <= 24 * 60 - late:
            raise InputError("the two times must lie between a minute and 23 hours apart")
        guards = [triggers.Hour(start=start, only=Comparison("<", (late + length) / 60))]
        if late:
            guards.append(triggers.Hour(start=start, only=Comparison(">=", late / 60)))
        return guards

    def _number(self, node: ast.expr) -> Any:
        """The trigger that gives a step's number, at any event."""
        with self._at(node):
            if isinstance(node, ast.Name):
                return self._vocabulary.value(node.id)
            if isinstance(node, ast.Constant):
                return self._vocabulary.value(str(constants.constant(node)))
            if not isinstance(node, ast.Call) or not (name := _function(node)):
                raise InputError('a test is needed here, such as count("Retry") >= 3')
            if name not in _FUNCTIONS:
                known = suggestion(name, sorted(_FUNCTIONS), "functions")
                raise InputError(f"there is no function {quoted(name)}. {known}")
            if name not in _NUMBERS:
                raise InputError(f"{name}() cannot stand here")
            return self._trigger(node, name)

    def _trigger(self, call: ast.Call, name: str) -> Any:
        vocabulary = self._vocabulary
        if name in ("hour", "weekday"):
            return self._clock(call, name)
        if name == "value":
            return self._constant(_arguments(call, 1, 1)[0], lambda x: vocabulary.value(str(x)))
        if name in ("same", "same_as_first"):
            first, *earlier = _arguments(call, 1, 2)
            column = self._constant(first, lambda x: vocabulary.column(str(x)))
            since = self._event(earlier[0]) if earlier else None
            return triggers.Match(column=column, since=since, latest=name == "same")
        if name in ("since", "since_first"):
            since = self._event(_arguments(call, 1, 1)[0])
            return triggers.Delay(since=since, latest=name == "since")
        if name == "span":
            (node,) = _arguments(call, 1, 1)
            return triggers.Span(times=constants.whole(constants.constant(node), 2, MOST_REPEATS))
        _arguments(call, 0, 0)
        plain = triggers.Event, triggers.Wait, triggers.Silence, triggers.Age
        return dict(zip(("event", "wait", "silence", "age"), plain, strict=True))[name]()

    def _clock(self, call: ast.Call, name: str) -> Any:
        if call.args or [keyword.arg for keyword in call.keywords] not in ([], ["start"]):
            raise InputError(f"{name}() takes nothing but start=")
        if not call.keywords:
            return triggers.Hour() if name == "hour" else triggers.Weekday()
        start = constants.constant(call.keywords[0].value)
        if name == "hour":
            return triggers.Hour(start=constants.whole(start, 0, 23))
        return triggers.Weekday(start=constants.weekday(start))

    # Constants

    def _comparisons(
        self, trigger: Any, operator: Any, node: ast.expr, may_shift: bool = True
    ) -> tuple[Any, list[Comparison]]:
        """And the trigger, which for a list of weekdays counts from the first of them."""
        is_list = operator in ("==", "!=", "in", "not in")
        kind: Any = "not in" if operator in ("!=", "not in") else "in"
        with self._at(node):
            if trigger.unit in ("event", "category") and not is_list:
                raise InputError(f"a name is compared with ==, != or in, and not with {operator}")
            if trigger.unit == "event":
                return trigger, [Comparison(kind, among=self._events(node))]
            if trigger.unit == "category":
                names = self._list(node, lambda x: self._vocabulary.category(trigger.column, x))
                return trigger, [Comparison(kind, among=tuple(dict.fromkeys(names)))]
            if trigger.unit == "weekday" and is_list and may_shift:
                days = set(self._list(node, constants.weekday))
                start, n_days = constants.run_of_days(days if kind == "in" else {*range(7)} - days)
                return replace(trigger, start=start), [Comparison("<", float(n_days))]
            return trigger, self._thresholds(
                trigger.unit, operator, node, getattr(trigger, "start", 0)
            )

    def _thresholds(
        self, unit: str, operator: Any, node: ast.expr, start: int = 0
    ) -> list[Comparison]:
        with self._at(node):
            if operator in ("in", "not in", "!="):
                raise InputError("a number is compared with <, <=, ==, >= or >")
            value = constants.constant(node)
            if unit == "duration":
                threshold = constants.seconds(value)
            elif unit == "hour" and isinstance(value, str):
                minutes = constants.minute_of_day(value) - 60 * start
                threshold = (minutes if minutes >= 0 else minutes + 24 * 60) / 60
            elif unit == "weekday" and isinstance(value, str):
                threshold = float((constants.weekday(value) - start) % 7)
            else:
                threshold = constants.number(value)
        if operator == "==":
            return [Comparison(">=", threshold), Comparison("<=", threshold)]
        return [Comparison(operator, threshold)]

    def _constant(self, node: ast.expr, convert: Callable[[Any], Any]) -> Any:
        with self._at(node):
            return convert(constants.constant(node))

    def _list(self, node: ast.expr, convert: Callable[[Any], Any]) -> list[Any]:
        """Of several constants in brackets, or of one."""
        with self._at(node):
            parts = node.elts if isinstance(node, ast.Tuple | ast.List | ast.Set) else [node]
            if not parts:
                raise InputError("the list is empty")
            return [self._constant(part, convert) for part in parts]

    def _event(self, node: ast.expr) -> int:
        return self._constant(node, self._vocabulary.event)

    def _events(self, node: ast.expr) -> Codes:
        """A tuple is one event where crossed columns make it so, and otherwise several."""
        if isinstance(node, ast.Tuple) and self._constant(node, self._vocabulary.is_event):
            return (self._event(node),)
        return tuple(dict.fromkeys(self._list(node, self._vocabulary.event)))


def _function(node: ast.expr) -> str:
    """The name that it calls, if it is such a call."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


def _arguments(call: Any, least: int, most: int) -> list[ast.expr]:
    if call.keywords or not least <= len(call.args) <= most:
        number = least if least == most else f"{least} or {most}"
        raise InputError(f"{_function(call)}() takes {number} argument{'' if most == 1 else 's'}")
    return call.args


def _relations(node: ast.Compare) -> Iterator[_Relation]:
    """Each link of a chain such as 2 < x < 5, with any constant on the right."""
    sides = [node.left, *node.comparators]
    for left, kind, right in zip(sides, node.ops, sides[1:], strict=False):
        operator = _OPERATORS.get(type(kind))
        if operator is None:
            raise InputError("write == to compare, and known() to ask whether there is a value")
        if not constants.is_constant(left):
            yield _Relation(left, operator, right)
        elif operator in _MIRRORED and not constants.is_constant(right):
            yield _Relation(right, _MIRRORED[operator], left)
        else:
            raise InputError('a test is needed here, such as count("A") or last("amount") > 5')


def _with_guards(number: Any, guards: list[Any]) -> Any:
    """The trigger of a latch that keeps `number`, or with None one that only counts steps."""
    if number is None:
        # What cannot be a further condition, such as a span, must be the trigger itself.
        first, *others = sorted(guards, key=lambda guard: guard.is_guard) or [triggers.Event()]
        return replace(first, also=tuple(others))
    for guard in guards:
        if replace(guard, only=None) == number and number.unit != "category":
            return replace(guard, also=tuple(other for other in guards if other is not guard))
    return replace(number, also=tuple(guards))
