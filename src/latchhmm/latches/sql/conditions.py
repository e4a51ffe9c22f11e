"""Conditions in SQL, as comparisons of what is gathered from each case's steps."""

from dataclasses import replace

from latchhmm.latches.comparisons import KNOWN, Comparison
from latchhmm.latches.language.conditions import Condition, InState, Last, Occurrence, Occurs, Test
from latchhmm.latches.language.latch_wording import latch_noun
from latchhmm.latches.language.names import Names
from latchhmm.latches.language.wording import say
from latchhmm.latches.latch import Latch
from latchhmm.latches.model import RuleModel
from latchhmm.latches.registers import Codes
from latchhmm.latches.sql.query import number, when
from latchhmm.latches.sql.steps import StepTables
from latchhmm.latches.triggers import Trigger

_AGGREGATES = {"least": "min", "most": "max", "total": "sum", "mean": "avg"}


class Conditions:
    """Ask for each condition, and then `gather` the table `_latches`, which they all read."""

    def __init__(self, steps: StepTables, model: RuleModel, names: Names) -> None:
        self.steps, self.query, self.model, self.names = steps, steps.query, model, names
        self._gathered: dict[str, str] = {}  # names, by aggregate
        self._machines: set[int] = set()

    def holds(self, condition: Condition) -> str:
        alternatives = [" AND ".join(map(self._passes, tests)) or "TRUE" for tests in condition]
        return f"({' OR '.join(alternatives) or 'FALSE'}) IS TRUE"

    def is_event(self, codes: Codes) -> str:
        return self.steps.is_event(codes)

    def value(self, column: str) -> str:
        return self.steps.value(column)

    def column(self, words: str, expression: str) -> str:
        return self.query.column(words, expression)

    def gather(self) -> None:
        query = self.query
        query.flush("steps")
        columns = ["id", *(f"{sql} AS {name}" for sql, name in self._gathered.items())]
        # Unlike a left join, a full one is never planned as a loop over every pair.
        source = f"_cases FULL JOIN {query.latest} USING (id)"
        if self._machines:
            columns += [f"min(state_{b}) AS state_{b}" for b in sorted(self._machines)]
            source += " FULL JOIN _machines USING (id)"
            self._run_machines()
        query.add("latches", query.select(columns, "GROUP BY id", source))

    def _passes(self, test: Test) -> str:
        if isinstance(test, InState):
            self._machines.add(test.block)
            found = f"state_{test.block} IN ({', '.join(map(str, test.states))})"
        elif isinstance(test, Occurs):
            once = replace(test.occurrence, times=1)
            count = f"count({when(self._counts_for(once), 'step')})"
            found = (
                f"{self._gather(f'times {self._words(once)}', count)} >= {test.occurrence.times}"
            )
        elif isinstance(test, Last):
            among = test.among if len(test.among) < len(self.names.events) else ()
            last = self.query.pick("event", self._all_of(among), last=True)
            name = self._gather(f"last {self.names.any_of(among)}", last)
            found = self.steps.is_event(test.events, name)
        else:
            latch, noun = test.latch, latch_noun(test.latch, self.names)
            is_bare = not noun.startswith("the ")
            name = self._gather(f"{latch.keeps} {noun}" if is_bare else noun, self._held(latch))
            found = self._compares(name, test.comparison, test.margin, latch.unit == "event")
        return found if test.holds else f"({found}) IS NOT TRUE"

    def _held(self, latch: Latch) -> str:
        query, trigger = self.query, latch.set_by
        value = self._number(trigger)
        after = (Occurrence(latch.after),) if latch.after else ()
        previous = () if trigger.previous is None else (trigger.previous,)
        taken = [self._counts_for(Occurrence(trigger.events, after, latch.until, (), previous))]
        for part in trigger.parts:
            if part.unit != "event":
                taken.append(self._compares(self._number(part), part.only or KNOWN, part.margin))
        if latch.cleared_by:
            reset = f"max({when(self.steps.is_event(latch.cleared_by), 'step')}) OVER whole"
            reset = query.column(f"step of last {self.names.any_of(latch.cleared_by)}", reset)
            taken.append(f"step >= coalesce({reset}, step)")
        where = " AND ".join(taken)
        if latch.keeps == "count":
            return f"count({when(where, 'step')})"
        if latch.keeps == "difference":
            subtracted = when(self._all_of(latch.minus), "step")
            return f"count({when(where, 'step')}) - count({subtracted})"
        if latch.is_current_silence:
            return self._pending(trigger)
        if latch.keeps in ("first", "last"):
            return query.pick(value, where, latch.keeps == "last")
        if latch.is_timed:
            first, latest = f"min({when(where, 'time')})", query.nth_latest(where, latch.nth)
            return f"max(now) - {latest if latch.keeps == 'ago' else first}"
        kept = f"{_AGGREGATES[latch.keeps]}({when(where, value)})"
        return f"greatest({kept}, {self._pending(trigger)})" if trigger.is_ongoing else kept

    def _pending(self, trigger: Trigger) -> str:
        last_step = self.column("last step", "max(step) OVER whole")
        return f"max({when(f'step = {last_step}', trigger.pending_sql(self))})"

    def _number(self, trigger: Trigger) -> str:
        """The name of a column with its number at each step."""
        sql = trigger.sql(self)
        return sql if sql.isidentifier() else self.column(trigger.measure(self.names, "each"), sql)

    def _counts_for(self, occurrence: Occurrence) -> str:
        """Whether a step is one of those that the occurrence counts."""
        parts = [self._all_of(occurrence.events)]
        if occurrence.previous:
            previous = self.query.column("previous event", "lag(event) OVER earlier")
            parts.append(self.steps.is_event(occurrence.previous, previous))
        parts += [f"step > {self._step_of(start)}" for start in occurrence.after]
        rivals = [Occurrence(occurrence.unless, occurrence.after)] if occurrence.unless else []
        ends = map(self._step_of, [*rivals, *occurrence.before])
        return " AND ".join(parts + [f"step <= coalesce({end}, step)" for end in ends])

    def _step_of(self, occurrence: Occurrence) -> str:
        """A column with the step at which it comes, if it does."""
        query, counts = self.query, self._counts_for(occurrence)
        if occurrence.times > 1:
            words = self._words(replace(occurrence, times=1))
            so_far = query.column(f"earlier {words}", f"count({when(counts, 'step')}) OVER earlier")
            counts += f" AND {so_far} = {occurrence.times - 1}"
        first = f"min({when(counts, 'step')}) OVER whole"
        return query.column(f"step when {self._words(occurrence)}", first)

    def _all_of(self, events: Codes) -> str:
        is_some = 0 < len(events) < len(self.names.events)
        return self.steps.is_event(events) if is_some else "step IS NOT NULL"

    def _compares(self, name: str, test: Comparison, margin: float, is_event: bool = False) -> str:
        if test.operator == "known":
            return f"{name} IS NOT NULL"
        if test.operator == "in" and is_event:
            return self.steps.is_event(tuple(map(int, test.among)), name)
        if test.operator == "in":
            return self.query.is_in(name, map(str, test.among))
        if test.operator == "not in":
            return f"NOT ({self.query.is_in(name, map(str, test.among))})"
        sign = "+" if test.operator in (">", "<=") else "-"
        slack = f" {sign} {number(margin)}" if margin else ""
        return f"{name} {test.operator} {number(test.threshold)}{slack}"

    def _gather(self, words: str, aggregate: str) -> str:
        if aggregate not in self._gathered:
            self._gathered[aggregate] = self.query.name(words)
        return self._gathered[aggregate]

    def _words(self, occurrence: Occurrence) -> str:
        return say(((Occurs(occurrence),),), self.names)

    def _run_machines(self) -> None:
        """Blocks that have no simple words are stepped by recursion, with those that gate them."""
        query, blocks, needed = self.query, self.model.blocks, set(self._machines)
        for b in reversed(range(len(blocks))):
            needed |= {gate.block for gate in blocks[b].gates if b in needed}
        inputs = tuple(sorted({int(x) for b in needed for x in blocks[b].inputs}))
        turn = "row_number() OVER (PARTITION BY id ORDER BY step) AS turn"
        moves = query.select(["id", "event", turn], f"WHERE {self._all_of(inputs)}", "_steps")
        query.add("moves", moves, once=True)
        start = ["id", "CAST(0 AS BIGINT) AS turn", *(f"0 AS state_{b}" for b in sorted(needed))]
        onward = ["run.id", "moves.turn", *map(self._next_state, sorted(needed))]
        following = "run JOIN _moves AS moves ON moves.id = run.id AND moves.turn = run.turn + 1"
        run = (
            query.select(start, source="_cases"),
            "UNION ALL",
            query.select(onward, source=following),
        )
        last = "SELECT DISTINCT ON (id) * FROM run ORDER BY id, turn DESC"
        query.add("machines", "\n".join(["WITH RECURSIVE run AS (", *run, ")", last]))

    def _next_state(self, b: int) -> str:
        block, alike = self.model.blocks[b], dict[tuple[int, ...], Codes]()
        for code, successors in zip(block.inputs.tolist(), block.successors.tolist(), strict=True):
            alike[tuple(successors)] = (*alike.get(tuple(successors), ()), code)
        gates = "".join(f" AND state_{gate.block} = {gate.state}" for gate in block.gates)
        lines = [
            f"\n    WHEN {self.steps.is_event(codes)}{gates} THEN (ARRAY{list(to)})[state_{b} + 1]"
            for to, codes in alike.items()
        ]
        return f"CASE{''.join(lines)} ELSE state_{b} END" if lines else f"state_{b}"
