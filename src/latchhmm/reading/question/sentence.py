"""The question that a log's settings ask, in one sentence."""

from typing import TYPE_CHECKING

from latchhmm.words import duration_text, quoted

if TYPE_CHECKING:
    from latchhmm.reading.schema import LogSchema


def sentence(schema: "LogSchema") -> str:
    return f"{_when(schema)}: {_what(schema)}?"


def _when(schema: "LogSchema") -> str:
    if schema.forecasts_streams:
        if schema.window:
            return f"At any time, from the last {duration_text(schema.window)}"
        return f"At any time, from the events since a silence of {duration_text(schema.gap or 0)}"
    if schema.at_step:
        return f"After a case's first {schema.at_step:,} events".replace(" 1 events", " event")
    if schema.at_age:
        return f"When a case is {duration_text(schema.at_age)} old"
    if schema.at_event:
        return f"When {quoted(schema.at_event)} first occurs in a case"
    if schema.endless:
        return "At any time, from all the events so far"
    if schema.spacing:
        return "After each event of a case, and between them"
    return "After each event of a case" if schema.forecasts else "From a whole case"


def _what(schema: "LogSchema") -> str:
    if schema.remaining_time:
        limit = f", up to {duration_text(schema.horizon)}" if schema.horizon else ""
        return f"how long is it until {_either(schema.end) or 'its last event'}{limit}"
    if schema.forecasts:
        when = f"within {duration_text(schema.horizon)}" if schema.horizon else "later"
        if schema.lead:
            when += f", with at least {duration_text(schema.lead)} of warning"
        if schema.recurring and schema.outcome and not schema.cuts_streams:
            when = f"(again) {when}"
        if len(schema.outcome) > 1:
            return f"will {_either(schema.outcome)} come {when}, and which first"
        return f"will {_either(schema.outcome) or 'an incident'} come {when}"
    if schema.slower_than:
        verb = "will it take" if schema.has_point else "did it take"
        return f"{verb} longer than {duration_text(schema.slower_than)}"
    if column := schema.target or schema.label:
        return f"what is its {quoted(column)}"
    if schema.output:
        return f"what is {quoted(schema.output)} at each step"
    return f"was it cut by {_either(schema.outcome)}" if schema.outcome else "what is its label"


def _either(names: tuple[str, ...]) -> str:
    return " or ".join(map(quoted, names))
