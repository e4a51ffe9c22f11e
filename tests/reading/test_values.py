import datetime
import io

import numpy as np
import polars as pl
import pytest

from latchhmm import InputError, LatchWarning, read_events
from latchhmm.reading.decoding.numbers import read_numbers

pytestmark = pytest.mark.filterwarnings("error::latchhmm.LatchWarning")
NAN = float("nan")


def read(cells, name="x", **options):
    frame = pl.DataFrame({"case": "c", "event": "e", name: cells})
    return read_events(frame, time=False, **(options or {"use": name}))


def reasons(log):
    return {name: why.partition(", such as")[0] for name, why in log.unused.items()}


def held(log, name="x"):
    values, categories = log.coded.columns[name]
    if categories is None:
        return values.tolist()
    return [None if np.isnan(code) else categories[int(code)] for code in values]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " 2.5 ", "-3e2", ".5", "+4"], [1, 2.5, -300, 0.5, 4]),
        (["1,234.50", "1,200", "12,34,567", "950"], [1234.5, 1200, 1234567, 950]),
        (["1.234,50", "1.200", "12,5", "1,234"], [1234.5, 1200, 12.5, 1.234]),
        (["1 234,5", "1\u202f234\u00a0567", "1'234"], [1234.5, 1234567, 1234]),
        (
            ["$1,200.00", "$ 12", "45%", "-$3", "($7)", "8-", "\u22129"],
            [1200, 12, 45, -3, -7, -8, -9],
        ),
        (["0,125", "1,500"], [0.125, 1.5]),
        (["1.125", "2.500"], [1.125, 2.5]),
        (["7", "", "NA", "#N/A", "null", "-", None, "8"], [7, *[NAN] * 6, 8]),
        (pl.Series([0.1, None, 2], dtype=pl.Float32), [0.1, NAN, 2]),
        ([datetime.timedelta(minutes=2), datetime.timedelta(0)], [120, 0]),
        (["True", "FALSE", "NA", " true"], ["true", "false", None, "true"]),
        ([True, False, None], ["true", "false", None]),
        ([np.inf, 1.0, 2.0], [NAN, 1, 2]),
        (["007", "12"], ["007", "12"]),
        (["b", "None", "b", "12.0", "12"], ["b", "None", "b", "12", "12"]),
    ],
)
def test_values_as_users_save_them(cells, expected):
    np.testing.assert_equal(held(read(cells)), expected)


@pytest.mark.parametrize("mark", ".,")
def test_a_cell_is_read_alike_in_any_company(mark):
    cells = pl.Series(["1,234", "1.234", "1.5", "12,5", "7", "x", None, "1,234.5"])
    alone = [read_numbers(cells[i : i + 1], mark)[0] for i in range(len(cells))]
    np.testing.assert_equal(read_numbers(cells, mark), alone)


def test_a_doubtful_comma_is_settled_by_other_columns_or_refused():
    with pytest.raises(InputError, match=r"'1,200' in column 'x' could have.*--decimal"):
        read(["1,200", "950"])
    text = "case;event;x;y\nc;a;1.200;2,5\nc;b;950;3\n"
    assert held(read_events(io.StringIO(text), use_all=True)) == [1200, 950]


def test_text_among_numbers_is_missing_with_a_warning():
    with pytest.warns(LatchWarning, match="has text in 1 cell .such as '<5'"):
        np.testing.assert_equal(held(read(["<5", *"1234512345"]))[:2], [NAN, 1])


@pytest.mark.parametrize("name", ["org:resource", "agentId", "status_code", "User ID"])
def test_numbers_that_name_things_are_categories(name):
    assert held(read([404, 200], name), name) == ["404", "200"]
    assert held(read([404, 200], "paid"), "paid") == [404, 200]


def test_new_data_is_read_as_training_was():
    assert held(read(["1", "2"], like=read(["a", "1"]))) == ["1", "2"]
    assert held(read(["1,234"], like=read(["1,5", "2"]))) == [1.234]
    with pytest.warns(LatchWarning, match="'1.234' in column 'x' is read with.*--decimal ','"):
        assert held(read(["1.234", "2,5"], like=read(["1.5", "2"]))) == [1.234, 2.5]
    assert held(read(["1.234"], like=read(["1.5", "2"]), decimal=",")) == [1234]
    assert held(read([3], "X", like=read([1, 2]))) == [3]
    with pytest.raises(InputError, match="no column 'x', which the model was trained with"):
        read([3], "y", like=read([1, 2]))


def test_a_repeated_header_is_no_value():
    text = "case,event,x,site\np,a,1,main\ncase,event,x,site\nq,b,3,main\n"
    log = read_events(io.StringIO(text), use_all=True)
    assert (held(log), log.unused) == ([1, 3], {"site": "constant, such as 'main'"})


@pytest.mark.parametrize("option", ["use", "target"])
def test_lists_are_refused(option):
    with pytest.raises(InputError, match="column 'x' holds lists"):
        read([[1], [2]], **{option: "x"})


def test_a_value_stays_with_its_event():
    text = "case,event,time,x,k\np,b,2,20,u\nq,a,5,,v\np,a,1,10,u\np,i,1,99,u\np,X,3,30,u\n"
    log = read_events(io.StringIO(text), outcome="X", ignore="i", attribute="k", use="x")
    np.testing.assert_equal(held(log), [NAN, 10, 20, NAN, NAN])
    np.testing.assert_equal(log.coded.times, log.times)
    assert not log.schema.question.uses_time


def tickets(n=120):
    rng = np.random.default_rng(0)
    events = [rng.choice(list("abc"), rng.integers(2, 5)).tolist() for _ in range(n)]
    case = np.repeat(np.arange(n), [len(some) for some in events])
    variants = {trace: f"v{i}" for i, trace in enumerate(dict.fromkeys(map(tuple, events)))}
    label, seconds = rng.integers(2, size=n)[case], 1_600_000_000 + np.arange(len(case)) * 60
    names = np.concatenate(events)
    columns = {
        "case": case,
        "event": names,
        "time": seconds,
        "label": label,
        "amount": rng.integers(10**5, size=n)[case],
        "team": rng.choice(["north", "south"], len(case)),
        "flag": np.where(rng.random(len(case)) < 0.1, "x", ""),
        "result": np.array(["good", "bad"])[label],
        "activity name": np.char.upper(names),
        "site": "main",
        "due": [f"2024-01-{day:02}" for day in rng.integers(1, 29, len(case))],
        "closed": (seconds[rng.permutation(n)] * 1000)[case],
        "row": np.arange(len(case)),
        "step": np.concatenate([np.arange(len(some)) for some in events]),
        "reference": [f"r{i * 7}" for i in case],
        "number": (5000 + rng.permutation(n))[case],
        "note": [f"the caller said that it was {i} times" for i in range(len(case))],
        "variant": [variants[tuple(events[i])] for i in case],
    }
    return pl.DataFrame(columns)


def test_use_all_leaves_out_what_would_mislead_and_says_so():
    with pytest.warns(LatchWarning, match="'variant' describes the finished case.*left out"):
        log = read_events(tickets(), event="event", use_all=True)
    assert log.schema.use == {"amount": "numbers", "team": "categories", "flag": "categories"}
    assert log.schema.question.uses_time
    assert reasons(log) == {
        "result": "a copy of the label",
        "activity name": "a copy of the event",
        "site": "constant",
        "due": "dates",
        "closed": "dates",
        "row": "row numbers",
        "step": "row numbers",
        "reference": "ids",
        "number": "ids",
        "note": "free text",
        "variant": "describes the finished case",
    }
    assert "'due' (dates, such as '2024-01-25')" in log.summary


def test_columns_are_used_only_when_asked_for():
    frame = tickets().select("case", "event", "time", "label", "amount", "team", "reference")
    log = read_events(frame, use=["Time", "team"])
    assert (list(log.coded.columns), log.schema.question.uses_time) == (["team"], True)
    assert list(log.unused) == ["amount", "reference"]
    with pytest.warns(LatchWarning, match=r"'reference' is used as asked, but may mislead \(ids"):
        read_events(frame, use="reference")
    for name, message in ("label", "names the label"), ("sum", "no column 'sum'. Its columns"):
        with pytest.raises(InputError, match=message):
            read_events(frame, use=name)


def test_a_whole_case_is_not_timed_when_its_duration_is_the_label():
    frame = tickets().select("case", "event", "time", "label", "team")
    log = read_events(frame, slower_than=100, use_all=True)
    assert (log.schema.uses_time, reasons(log)) == (False, {"label": "named like a label"})
    assert read_events(frame, slower_than=100, at_step=1, use_all=True).schema.uses_time


def test_a_target_is_a_number_for_each_case():
    text = "case;event;cost;x\np;a;;1\np;b;1.200,5;2\nq;a;3,25;3\nr;a;NA;4\n"
    with pytest.warns(LatchWarning, match="1 case with no label left out"):
        log = read_events(io.StringIO(text), target="cost", use_all=True)
    found = log.examples()
    assert (found.targets.tolist(), found.classes) == ([1200.5, 3.25], ())
    assert list(log.coded.columns) == ["x"]
    assert read([1], like=log).labels is None
    with pytest.raises(InputError, match="no column 'price'"):
        read([1], target="price")


def payments(n=40):
    payees = [f"p{case}{letter}" for case in range(n) for letter in "aab"]
    case = np.repeat(np.arange(n), 3)
    columns = {"payee": payees, "receipt": [f"r{i}" for i in range(3 * n)], "shop": case % 3}
    return pl.DataFrame({"case": case, "event": ["Add", "Pay", "Pay"] * n, **columns})


def test_ids_are_kept_only_where_a_match_could_say_something():
    log = read_events(payments(), use_all=True)
    assert (log.schema.use["payee"], reasons(log)) == ("ids", {"receipt": "ids"})
    first, again, other = held(log, "payee")[:3]
    assert first == again != other
    assert held(read_events(payments()[1:2], like=log), "payee") == [first]


def test_a_group_or_an_excluded_column_is_no_input():
    log = read_events(payments(), use_all=True, exclude="Payee", group="shop")
    assert (log.schema.use, reasons(log)) == ({}, {"payee": "excluded", "receipt": "ids"})
    assert len(read_events(payments().drop("shop"), like=log)) == 40
    with pytest.raises(InputError, match="no column 'payer'"):
        read_events(payments(), use_all=True, exclude="payer")
