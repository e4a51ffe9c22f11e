"""From a table with the log's own columns to the steps that the model sees, as in `reading`."""

from collections.abc import Collection

from latchhmm.data.events import NEW_EVENT
from latchhmm.data.symbols import Symbol
from latchhmm.latches.comparisons import TIME_MARGIN
from latchhmm.latches.registers import Codes
from latchhmm.latches.sql import cells, status, times
from latchhmm.latches.sql.query import Query, number, refusal, when
from latchhmm.reading.decoding.cells import as_text, tidy
from latchhmm.reading.decoding.marks import UNFINISHED
from latchhmm.reading.decoding.values import category
from latchhmm.reading.schema import LogSchema

_SEPARATORS = "|;^~\x1f"  # One that is in no event's name joins crossed columns.
_NEW_NAME = "(an event that training never saw)"


class StepTables:
    """Adds the tables `_cases` (`id`, `status`) and `_steps`: `id`, `step`, `event`, and where
    times or values are tested, `time`, `local`, `now` and those `values`."""

    def __init__(
        self,
        query: Query,
        schema: LogSchema,
        symbols: tuple[Symbol, ...],
        values: dict[str, set[str]],
    ) -> None:
        """`values` has the columns that rules test, with the categories that they name."""
        self.query, self.schema, self._categories = query, schema, values
        self._new = symbols.index(NEW_EVENT) if NEW_EVENT in symbols else None
        symbols = tuple(_NEW_NAME if symbol == NEW_EVENT else symbol for symbol in symbols)
        parts = [list(map(as_text, x if isinstance(x, tuple) else [x])) for x in symbols]
        if any(len(row) not in (1, len(schema.event)) for row in parts):
            raise refusal("its events have several parts, and it does not know their columns")
        # Where names differ only in spelling, the table must keep that spelling.
        names = {name for row in parts for name in row}
        names |= {name.partition("=")[2] for name in names if schema.attribute}
        self._respells = len({category(name) or name for name in names}) == len(names) and any(
            name.lower() in ("true", "false") or name.removesuffix(".0").lstrip("-").isdecimal()
            for name in names
        )
        self._separator = next(s for s in _SEPARATORS if not any(s in name for name in names))
        self._keys = [self._separator.join(map(self._spelled, row)) for row in parts]
        self._values = {column: query.name(f"value {column}") for column in values}
        self._times = ["time", "local"] if schema.time else []

    def is_event(self, codes: Codes, column: str = "event") -> str:
        return self.query.is_in(column, (self._keys[code] for code in codes))

    def value(self, column: str) -> str:
        return self._values[column]

    def read(self, table: str, as_of: float | None = None) -> None:
        query, schema = self.query, self.schema
        self._decode(table, as_of)
        export = status.export_time(query, schema, as_of)
        status.add_status(query, schema, export)
        if schema.cuts_streams:
            self._latest_history()
        whole = query.latest
        if not schema.cuts_streams:
            self._until_the_end()
        if schema.at_step is not None:
            taken = query.column("steps before", "count(*) OVER earlier")
            query.keep("at_step", [f"{taken} < {schema.at_step}"])
        if schema.at_event is not None:
            point = query.column("judged at", f"min({when('is_point', 'step')}) OVER whole")
            query.keep("at_event", [f"({point} IS NULL OR step <= {point})"])
        self._with_attributes(whole)
        is_known = self.is_event(tuple(range(len(self._keys)))) if self._keys else "FALSE"
        is_seen = [is_known]
        if self._new is not None:
            event = f"CASE WHEN {is_known} THEN event ELSE {query.text(self._keys[self._new])} END"
            carried = ["id", "step", "status", *self._times, *self._values.values()]
            query.add("named", query.select([f"{event} AS event", *carried]))
        now = "max(time) OVER whole"
        if schema.at_age is not None:
            now = f"min(time) OVER whole + {number(schema.at_age)}"
            is_seen.append(f"time <= now + {number(TIME_MARGIN)}")
        elif schema.spacing and not schema.has_point:
            now = f"greatest({now} , CASE WHEN status = 'open' THEN {export} END)"
        if schema.time:
            query.add("timed", query.select(["*", f"{now} AS now"]))
        seen = query.select(["*"], f"WHERE {' AND '.join(is_seen)}")
        query.add("ids", query.select(["DISTINCT id", "status"], source=whole), once=True)
        query.add("cases", query.select(["*"], f"WHERE {cells.is_one_id(query)}"))
        query.add("steps", seen)

    def _decode(self, table: str, as_of: float | None) -> None:
        query, schema = self.query, self.schema
        parts = [f"part_{i + 1}" for i in range(len(schema.event))]
        texts = self._texts(parts)
        query.add("cells", query.select(_aliased(texts), source=f"{table} AS log"), once=True)

        decoded = {"id": "id", "event": f" || '{self._separator}' || ".join(self._staged(parts))}
        is_usable = f"{' || '.join(parts)} <> ''" + (" AND id <> ''" if schema.case else "")
        if schema.time:
            decoded |= times.time_columns(query, schema, is_usable)
            is_usable += f" AND {decoded['time']} IS NOT NULL"
        if as_of is not None:
            is_usable += f" AND {decoded['time']} <= {number(as_of)}"
        for column, name in self._values.items():
            if column == schema.duration:
                decoded[name] = times.as_duration(query, schema)
            else:
                decoded[name] = cells.as_value(query, schema, column, name)
        decoded |= self._marks(parts)
        decoded |= {
            name: name for name in texts if name.startswith(("attribute", "tie", "scanned"))
        }
        query.flush("parsed")
        query.add("decoded", query.select(_aliased(decoded), f"WHERE {is_usable}"), once=True)

        keys = ["time", "is_timed"] if schema.time else []
        if schema.order:
            keys += cells.order_keys(query, "tie")
        window = f"PARTITION BY id ORDER BY {', '.join([*keys, 'scanned'])}"
        query.add("ordered", query.select(["*", f"row_number() OVER ({window}) AS step"]))

    def _texts(self, parts: list[str]) -> dict[str, str]:
        """The table's columns, by the names that they have from here on."""
        query, schema = self.query, self.schema
        texts = {"id": cells.as_text(query, schema.case) if schema.case else "''"}
        texts |= dict(zip(parts, map(self._named, schema.event), strict=True))
        texts |= {f"attribute_{i}": self._named(c) for i, c in enumerate(schema.attribute, 1)}
        if schema.lifecycle:
            texts["stage"] = f"coalesce({cells.as_text(query, schema.lifecycle)}, '')"
        if schema.time:
            texts |= times.time_texts(query, schema)
        for column, name in self._values.items():
            if column != schema.duration:
                texts[name] = cells.value_text(query, schema, column, self._categories[column])
        if schema.order:
            texts["tie"] = cells.order_text(query, schema.order)
        return texts | {"scanned": "row_number() OVER ()"}

    def _named(self, column: str) -> str:
        """An event's part, or an attribute's value."""
        known = [key.partition("=")[2] for key in self._keys if key.startswith(f"{column}=")]
        query, text = self.query, cells.as_text(self.query, column, known)
        if column in self.schema.bins:
            return cells.bin_name(query, self.schema, column)
        return f"coalesce({cells.one_spelling(query, text) if self._respells else text}, '')"

    def _spelled(self, name: str) -> str:
        if not self._respells:
            return name
        prefix = next((f"{c}=" for c in self.schema.attribute if name.startswith(f"{c}=")), "")
        return prefix + (category(value := name.removeprefix(prefix)) or value)

    def _staged(self, parts: list[str]) -> list[str]:
        """A stage other than `complete` joins the first part."""
        if not self.schema.lifecycle:
            return parts
        stage = "CASE WHEN stage = upper(stage) THEN lower(stage) ELSE stage END"
        suffix = f"CASE WHEN lower(stage) IN ('', 'complete') THEN '' ELSE '+' || {stage} END"
        return [f"{parts[0]} || {suffix}", *parts[1:]]

    def _marks(self, parts: list[str]) -> dict[str, str]:
        """An option may call an event by any part, or by the whole. `Pay` is not `Pay+start`,
        except to --ignore."""
        schema, query = self.schema, self.query

        def is_called(role: str, names: Collection[str]) -> str:
            wanted = [self._spelled(tidy(name)) for name in names]
            spellings = dict.fromkeys([*parts, " || '+' || ".join(parts)])
            found = " OR ".join(query.is_in(text, wanted) for text in spellings)
            if not schema.lifecycle:
                return found
            if role != "ignore":
                found = f"({found}) AND NOT {query.is_in('lower(stage)', UNFINISHED)}"
            staged = (f"{parts[0]} || '+' || {stage}" for stage in ("stage", "lower(stage)"))
            return " OR ".join([found, *(query.is_in(text, wanted) for text in staged)])

        lines = []
        for role in "outcome", "end", "ignore":
            if names := getattr(schema, role):
                mark = "plain" if role == "outcome" and schema.recurring else role
                lines.append(f"\n    WHEN {is_called(role, names)} THEN '{mark}'")
        marks = {"mark": f"CASE{''.join(lines)} ELSE 'plain' END" if lines else "'plain'"}
        if schema.at_event is not None:
            marks["is_point"] = is_called("at_event", [schema.at_event])
        return marks

    def _until_the_end(self) -> None:
        """The plain events before a case's first ending, less the lead before an outcome."""
        query, schema = self.query, self.schema
        is_kept = ["mark = 'plain'"]
        if schema.outcome or schema.end:
            end = query.column("end step", _first("mark IN ('outcome', 'end')", "step"))
            is_kept.append(f"({end} IS NULL OR step < {end})")
        if schema.outcome and schema.lead is not None:
            came = query.column(
                "outcome time", _first(f"mark = 'outcome' AND step = {end}", "time")
            )
            is_kept.append(f"({came} IS NULL OR time <= {came} - {number(schema.lead)})")
        query.keep("cut", is_kept)

    def _latest_history(self) -> None:
        """A stream's plain events since a gap, an ending or, without a window, an outcome."""
        query, schema, restarts = self.query, self.schema, []
        if schema.outcome or schema.end or schema.ignore:
            clears = status.clears(schema)
            ended = query.column("last ending", f"max({when(clears, 'step')}) OVER earlier")
            query.keep("plain", ["mark = 'plain'"])
            restarts.append(f"{ended} > lag(step) OVER earlier")
        if schema.gap is not None:
            restarts.append(f"time - lag(time) OVER earlier > {number(schema.gap)}")
        if restarts:
            restart = query.column("restart step", when(" OR ".join(restarts), "step"))
            start = query.column("history start", f"max({restart}) OVER whole")
            query.keep("history", [f"step >= coalesce({start}, 0)"])

    def _with_attributes(self, whole: str) -> None:
        """Each attribute's first value in the `whole` case comes first, at its first time."""
        query, schema = self.query, self.schema
        carried = ["id", "step", "event", "status", *self._times, *self._values.values()]
        selects = [query.select(carried)]
        for i, column in enumerate(schema.attribute, 1):
            value = query.pick(f"attribute_{i}", f"attribute_{i} <> ''", last=False)
            event = value if column in schema.bins else f"{query.text(f'{column}=')} || {value}"
            first = ["min(time)", query.pick("local", "TRUE", last=False)] if schema.time else []
            rest = [*first, *["NULL"] * len(self._values)]
            columns = ["id", str(i - len(schema.attribute)), event, "min(status)", *rest]
            selects.append(query.select(columns, f"GROUP BY id HAVING {value} <> ''", whole))
        query.add("inputs", "\nUNION ALL\n".join(selects))


def _first(condition: str, value: str) -> str:
    return f"min({when(condition, value)}) OVER whole"


def _aliased(columns: dict[str, str]) -> list[str]:
    return [name if sql == name else f"{sql} AS {name}" for name, sql in columns.items()]
