"""Small logs, written out in every format."""

import csv
import io
import json
import warnings
from xml.sax.saxutils import quoteattr

import polars as pl

from latchhmm import read_events


def read(content, *args, name="export", **options):
    """Read text or bytes as a file. Warnings stay in `log.warnings`."""
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    stream.name = name
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return read_events(stream, *args, **options)


def by_case(log):
    return dict(zip(log.cases, log.sequences, strict=True))


def labels_of(log):
    return dict(zip(log.cases, log.labels, strict=True))


def as_csv(header, rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return text.getvalue().encode()


def as_jsonl(header, rows):
    records = (dict(zip(header, row, strict=True)) for row in rows)
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def as_parquet(header, rows):
    stream = io.BytesIO()
    pl.DataFrame(rows, header, orient="row").write_parquet(stream)
    return stream.getvalue()


def as_xlsx(header, rows, **other_sheets):
    import openpyxl

    book, stream = openpyxl.Workbook(), io.BytesIO()
    for sheet, content in [(book.active, [header, *rows])] + [
        (book.create_sheet(title), content) for title, content in other_sheets.items()
    ]:
        for row in content:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def as_xes(header, rows):
    """The first column is the case and the second the event."""
    keys = [{"event": "concept:name", "time": "time:timestamp"}.get(n, n) for n in header[1:]]

    def attribute(key, value):
        return f"<string key={quoteattr(key)} value={quoteattr(value)}/>"

    traces = {row[0]: [attribute("concept:name", row[0])] for row in rows}
    for case, *cells in rows:
        traces[case].append(f"<event>{''.join(map(attribute, keys, cells))}</event>")
    body = "".join("<trace>{}</trace>\n".format("\n".join(parts)) for parts in traces.values())
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<log>\n{body}</log>\n'.encode()


WRITERS = {
    "csv": as_csv,
    "jsonl": as_jsonl,
    "parquet": as_parquet,
    "xlsx": as_xlsx,
    "xes": as_xes,
}
