import json
from dataclasses import fields

import pytest

from latchhmm import InputError
from latchhmm.reading.schema import LogSchema


def test_a_recipe_survives_json():
    schema = LogSchema(
        case="host",
        event=("a", "b"),
        bins={"a": (0.5, 2.0), "b": ()},
        raw=True,
        stamp="syslog",
        templates=("x <*>",),
        gap=600.0,
    )
    assert LogSchema.from_json(json.loads(json.dumps(schema.to_json()))) == schema


@pytest.mark.parametrize("name", [item.name for item in fields(LogSchema)])
@pytest.mark.parametrize("value", [[[]], {"a": [2, 1]}, "", -1, float("nan")])
def test_a_value_of_the_wrong_shape_is_refused(name, value):
    with pytest.raises(InputError, match="reading settings are damaged"):
        LogSchema.from_json({name: value})


@pytest.mark.parametrize(
    "settings", [[], {"colour": 1}, {"pattern": "("}, {"stamp": "x"}, {"date_order": "x"}]
)
def test_unknown_settings_are_refused(settings):
    with pytest.raises(InputError, match="reading settings are damaged"):
        LogSchema.from_json(settings)
