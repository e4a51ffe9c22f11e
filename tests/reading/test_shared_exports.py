"""The small files of shared/formats, each with a trait of real exports."""

import json
import re
import warnings

import pytest

from latchhmm import InputError, read_events


def differences(path, expected):
    """What was misread, unless a message says what the matter is."""
    excuse = expected.get("or_message", "$^")
    try:
        with warnings.catch_warnings(action="ignore"):
            log = read_events(path, **expected["options"])
    except InputError as error:
        return {} if re.search(excuse, str(error)) else {"error": str(error)}
    if any(re.search(excuse, warning) for warning in log.warnings):
        return {}
    table = log.to_polars()
    first = table.filter(table["case"] == log.cases[0])
    words = zip(expected.get("order", []), first["event"], strict=False)
    found = {
        "sequences": dict(zip(log.cases, log.sequences, strict=True)),
        "order": [word if word in event else event for word, event in words],
        "labels": log.labels,
        "symbols": len(log.coded.symbols),
        "seconds": (first["time"] - first["time"][0]).dt.total_seconds().to_list()
        if "seconds" in expected
        else None,
        "values": {name: first[name].to_list() for name in expected.get("values", {})},
    }
    if not expected.keys() & found.keys():
        return {"warnings": log.warnings}
    return {
        key: found[key] for key in expected.keys() & found.keys() if found[key] != expected[key]
    }


@pytest.mark.parametrize("folder", ["faults", "exports"])
def test_each_is_read_rightly_or_explained(shared, folder):
    folder = shared / "formats" / folder
    expected = json.loads((folder / "expected.json").read_text())
    found = {name: differences(folder / name, right) for name, right in expected.items()}
    assert {name: wrong for name, wrong in found.items() if wrong} == {}
