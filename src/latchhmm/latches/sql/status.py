"""When the export was taken and which cases are open then, as `reading.question` has them."""

from latchhmm.latches.sql.query import Query, number, when
from latchhmm.reading.question import period
from latchhmm.reading.schema import LogSchema


def export_time(query: Query, schema: LogSchema, as_of: float | None) -> str:
    """An expression for it. Unless it is given, that is the last time that is no stray date."""
    if as_of is not None:
        return f"CAST({number(as_of)} AS DOUBLE PRECISION)"
    if not schema.time or not (schema.spacing or schema.forecasts_streams):
        return "NULL"
    rows = query.latest
    query.add("extent", query.select(["count(*) AS n_rows", "min(time) AS first_time"]))
    query.add(
        "latest", query.select(["time"], f"ORDER BY time DESC LIMIT {period.MOST_STRAYS + 1}", rows)
    )
    columns = [
        "time",
        "time - first_time AS time_before",
        "lag(time) OVER (ORDER BY time DESC) - time AS gap",
        "row_number() OVER (ORDER BY time DESC) - 1 AS n_later",
        "n_rows",
    ]
    query.add("gaps", query.select(columns, source="_latest CROSS JOIN _extent"))
    least, most = map(number, period.GAP_BOUNDS)
    longest = (
        f"least(greatest({period.GAP_SHARE} * time_before, {least}), {most}, "
        f"{period.GAP_OF_A_BRIEF_LOG} * time_before)"
    )
    are_strays = f"n_later * {period.ROWS_FOR_A_STRAY} <= n_rows AND time_before > 0"
    last = f"WHERE n_later = 0\n  OR {are_strays} AND gap > {longest}"
    query.add("export", query.select(["min(time) AS as_of"], last))
    query.latest = rows
    return "(SELECT as_of FROM _export)"


def add_status(query: Query, schema: LogSchema, export: str) -> None:
    """Gives each row its case's `status`."""
    if schema.cuts_streams:
        status = _of_stream(query, schema, export)
    else:
        ending = _first_mark(query, "mark IN ('outcome', 'end')")
        is_over = f"{ending} = 'end'"
        if schema.remaining_time and schema.spacing and not schema.end:
            last = query.column("last time", "max(time) OVER whole")
            is_over = f"{export} - {last} > {number(schema.time_to_be_sure)}"
        status = _status(f"{ending} = 'outcome'", is_over)
    query.flush("endings")
    query.add("known", query.select(["*", f"{status} AS status"]))


def clears(schema: LogSchema) -> str:
    """Whether a row clears a stream's history."""
    return "mark = 'end'" if schema.window else "mark IN ('outcome', 'end')"


def _of_stream(query: Query, schema: LogSchema, export: str) -> str:
    is_plain = "mark = 'plain'"
    step = query.column("last input", f"max({when(is_plain, 'step')}) OVER whole")
    is_clearing = f"{clears(schema)} AND step > {step}"
    is_silent = "FALSE"
    if schema.gap is not None:
        last = query.column("last input time", f"max({when(is_plain, 'time')}) OVER whole")
        is_clearing += f" AND time - {last} <= {number(schema.gap)}"
        is_silent = f"{export} - {last} > {number(schema.gap)}"
    ending = _first_mark(query, is_clearing)
    return _status(f"{ending} = 'outcome'", f"{ending} = 'end' OR {is_silent}")


def _first_mark(query: Query, condition: str) -> str:
    step = query.column("closing step", f"min({when(condition, 'step')}) OVER whole")
    return query.column("closing mark", f"min({when(f'step = {step}', 'mark')}) OVER whole")


def _status(had_outcome: str, has_ended: str) -> str:
    return f"CASE WHEN {had_outcome} THEN 'outcome' WHEN {has_ended} THEN 'ended' ELSE 'open' END"
