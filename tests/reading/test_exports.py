"""Traits of the files that other systems write."""

import datetime
import json
from dataclasses import replace

import pytest

from latchhmm import InputError
from latchhmm.reading.live.reader import LiveReader
from latchhmm.reading.options import Options
from tests.reading.logs import as_csv, as_jsonl, as_xlsx, by_case, labels_of, read

JOB = {"pattern": r"job=(\d+)"}
EVENING = datetime.datetime(2024, 1, 31, 21, 5, tzinfo=datetime.UTC).timestamp()


def table(header, *rows):
    return "".join(f"{row}\n" for row in (header, *rows))


@pytest.mark.parametrize("n_rows", [1, 300])
@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("at", "2024-01-31 오후 9:05:00"),
        ("at", "2024/1/31 下午 9:05"),
        ("at", "2024年1月31日 21時05分"),
        ("at", "31.1.2024 klo 21.05"),
        ("at", "31 janv. 2024 à 21:05"),
        ("at", "Mi. 31.01.2024 21:05"),
        ("at", "\u200e1/\u200e31/\u200e2024 9:05:00 PM"),
        ("at", "[31/Jan/2024:22:05:00 +0100]"),
        ("at", "21:05:00.000 31/01/2024"),
        ("at", "20240131210500.0000000"),
        ("at", f"/Date({EVENING:.0f}000+0100)/"),
        ("Date,Time", "2024-01-31,1899-12-30 21:05:00"),
        ("Date,Time", "1/31/2024 12:00:00 AM,12/30/1899 9:05:00 PM"),
        ("Tag,Zeit", "2024-01-31T00:00:00Z,1970-01-01T21:05:00Z"),
        ("Date,Time", "31.01.2024 00:00,21:05:00"),
        ("Date,Time", "31.01.2024,21.05"),
        ("Jahr,Monat,Tag,Uhrzeit", "2024,1,31,21:05"),
        ("event_year,event_month,event_day,event_time", "2024,1,31,21:05"),
        ("year,month,day,created", f"2024,1,31,{EVENING:.0f}"),
        ("time_utc,timezone", "2024-01-31 21:05:00,+02:00"),
    ],
)
def test_all_of_a_time_is_read(columns, cells, n_rows):
    log = read(table(f"case,event,{columns}", *[f"1,A,{cells}"] * n_rows))
    assert (set(log.times), log.warnings) == ({EVENING}, [])


@pytest.mark.parametrize(
    "stamp",
    [
        "[2024-01-31][21:05:00]",
        "2024/01/31 - 21:05:00",
        "date=2024-01-31 time=21:05:00",
        "21:05:00 31/01/2024",
        "31-JAN-2024 21:05:00",
        "31 janv. 2024 21:05:00",
        "31/01/2024 09:05:00 p. m.",
        "2024-01-31 오후 9:05:00",
        "[2024.01.31-21.05.00:000]",
        "  2024-01-31 21:05:00",
    ],
)
def test_all_of_a_lines_time_is_read(stamp):
    assert read(f"{stamp} job=7 opened\n", **JOB).times.tolist() == [EVENING]


def test_a_date_with_its_hour_is_no_unix_time():
    log = read(table("case,event,dateHour", "1,A,2024013121", "1,B,2024020100"))
    assert log.times.tolist() == [EVENING - 300, EVENING - 300 + 3 * 3600]


def test_syslog_may_name_its_months_in_another_language():
    log = read("Sep 30 09:00:00 job=7 opened\nOkt 02 09:00:00 job=7 closed\n", **JOB)
    assert log.times[1] - log.times[0] == 2 * 86400


@pytest.mark.parametrize(
    ("columns", "first", "second"),
    [
        ("start_time,rest", "2024-01-30 08:00,2024-02-01 09:00", "2024-01-30 08:00,2024-01-31"),
        ("born,rest", "1980-03-15,1706745900", "1980-03-15,1706691900"),
        ("rest", "01/lut/24 0:05", "31/sty/24 9:05"),
        ("rest", "2024-W02", "2024-W01"),
        ("date,rest", "20240131,130500", "20240131,90500\n1,A,20240131,500"),
    ],
)
def test_a_time_that_is_left_unused_is_named(columns, first, second):
    (warning,) = read(table(f"case,event,{columns}", f"1,B,{first}", f"1,A,{second}")).warnings
    assert "'rest' may hold times" in warning


def test_a_date_that_never_changes_is_no_rival_for_the_time():
    rows = "1,B,2024-02-01,9999-12-31", "1,A,2024-01-31,9999-12-31"
    assert read(table("case,event,created,valid_to", *rows)).sequences == [["A", "B"]]


def test_a_pattern_with_minutes_for_its_month_gets_a_warning():
    log = read("case,event,time\n1,A,2024-02-03\n", time_format="%Y-%M-%d")
    assert "no month" in log.warnings[0]


def test_dates_that_a_spreadsheet_may_have_swapped_get_a_warning():
    rows = [[1, "A", datetime.datetime(2024, 12, 1, 9)], [1, "B", "1/13/2024 09:00"]]
    assert "swapped day and month" in read(as_xlsx(["case", "event", "time"], rows)).warnings[0]


@pytest.mark.parametrize("keys", [("S9", "S10", "S11"), ("9", "10", "NA")])
def test_an_order_counts_nine_before_ten(keys):
    rows = [(1, event, key) for event, key in zip("ABC", keys, strict=True)][::-1]
    assert read(as_csv(["case", "event", "n"], rows), order="n").sequences == [list("ABC")]


def test_cases_that_each_run_backwards_may_be_newest_first():
    rows = "1,C,2024-01-02", "1,B,2024-01-01", "1,A,2024-01-01", "2,A,2024-01-05"
    assert "may be newest first" in read(table("case,event,time", *rows)).warnings[0]


def test_a_date_in_a_stack_trace_makes_no_event():
    log = read(
        "2024-01-31 09:00:00 job=7 opened\n2024-01-31 09:00:01 job=7 failed\n"
        "java.lang.IllegalStateException: job=7 was due 2023-01-01 00:00:00\n"
        '  File "a.py", line 1\nrequests.ConnectTimeout: no reply\n',
        **JOB,
    )
    assert (log.sequences, log.warnings) == ([["job=<*> opened", "job=<*> failed"]], [])


def staged(begun, done, dropped, **options):
    rows = f"1,Pay,{begun}", f"1,Pay,{done}", f"2,Pay,{begun}", f"2,Pay,{dropped}"
    return read(table("case,activity,stage", *rows), outcome="Pay", **options)


@pytest.mark.parametrize(
    "stages",
    [
        ("started", "completed", "failed"),
        ("running", "success", "failed"),
        ("In Progress", "Completed", "Cancelled"),
        ("create", "complete", "delete"),
    ],
)
def test_an_outcome_is_a_finished_activity_in_other_words_too(stages):
    assert labels_of(staged(*stages)) == {"1": "Pay", "2": "other"}


def test_stages_that_are_not_understood_get_a_warning_whose_hint_works():
    stages = "TASK_STARTED", "TASK_COMPLETED", "TASK_TERMINATED"
    assert "--event 'activity' --event 'stage'" in staged(*stages).warnings[0]
    rows = [(1, "Open", stages[1]), (1, "Pay", stages[1]), (2, "Pay", stages[2])]
    content = as_csv(["case", "activity", "stage"], rows)
    log = read(content, event=["activity", "stage"], outcome="Pay+TASK_COMPLETED")
    assert labels_of(log) == {"1": "Pay+TASK_COMPLETED", "2": "other"}


@pytest.mark.parametrize(
    "statuses",
    [
        ("Completed", "Completed", "Cancelled", "Cancelled"),
        ("created", "completed", "created", "pending"),
        ("success", "failed", "failed", "success"),
    ],
)
def test_the_status_of_a_case_or_a_result_is_no_lifecycle(statuses):
    rows = zip("1122", "ABAB", statuses, strict=True)
    assert read(as_csv(["case", "activity", "status"], rows)).sequences == [["A", "B"]] * 2


@pytest.mark.parametrize("cell", ["o1\no2", 'c("o1", "o2")', "o1;#o2", "o1 & o2"])
def test_lists_of_ids_in_other_spellings(cell):
    log = read(as_csv(["case", "event"], [("o1", "A"), ("o2", "B"), (cell, "C")]))
    assert by_case(log) == {"o1": ["A", "C"], "o2": ["B", "C"]}


EVENTS = [{"event": "B", "time": "2024-01-02"}, {"event": "A", "time": "2024-01-01"}]
RECORDS = [{"case": 1, **event} for event in EVENTS]


@pytest.mark.parametrize(
    "document",
    [
        {"id": "r7", "status": "ok", "timestamp": "2024-03-01", "data": RECORDS},
        {"action": "export", "data": RECORDS},
        [{"data": RECORDS[:1]}, {"data": RECORDS[1:]}],
        {"case": 1, "events": EVENTS},
        [{"case": 1, "events": EVENTS}],
    ],
)
def test_records_are_found_in_replies_pages_and_cases(document):
    assert by_case(read(json.dumps(document))) == {"1": ["A", "B"]}


@pytest.mark.parametrize(
    ("content", "hint"),
    [
        ("case,Created,Paid\n1,2024-01-01,2024-01-02\n", "needs melting"),
        ('{"columns": ["case", "event"], "data": [[1, "A"]]}', "a list of objects"),
    ],
)
def test_a_hint_names_the_shape_that_is_needed(content, hint):
    with pytest.raises(InputError, match=hint):
        read(content)


@pytest.mark.parametrize(
    ("message", "values", "n_templates"),
    [
        ("status='{}'", (200, 503), 2),
        ("status[{}]", (200, 503), 2),
        ("Completed {} in 12ms", (200, 503), 2),
        ("POST https://example.com/pay {}", (200, 503), 2),
        ("ការបញ្ជា12{}", ("ជោគជ័យ", "បរាជ័យ"), 2),
        ("订单{}成功", ("\uff11\uff12", "\uff13\uff14"), 1),
        ("login user=[{}]", ("ann", "bob"), 1),
        ("no route to {}.default.svc", ("cart", "shop"), 1),
    ],
)
def test_templates_keep_codes_and_words_but_not_names(message, values, n_templates):
    log = read("".join(f"job=7 {message.format(value)}\n" for value in values), **JOB)
    assert len(set(log.sequences[0])) == n_templates


def test_a_window_guesses_no_case():
    content = table("time,event,id", "2024-01-31 09:00,A,7", "2024-01-31 09:01,B,8")
    log = read(content, window="1h")
    assert (log.sequences, "--case 'id'" in log.summary) == ([["A", "B"]], True)
    assert len(read(content.replace("id", "Case ID"), window="1h")) == 2


def test_what_never_changes_within_a_case_is_not_guessed_to_be_the_event():
    rows = "1,New,Lead", "1,New,Won", "2,Old,Lead"
    with pytest.raises(InputError, match=r"Give --event.*'type' never changes"):
        read(table("case,type,phase", *rows))
    assert read(table("case,type,status", *rows)).sequences == [["Lead", "Won"], ["Lead"]]


def test_a_log_with_stamps_is_never_taken_for_sequences():
    with pytest.raises(InputError, match="is a text log"):
        read("starting up\n" * 60 + "at 09:00:01 it failed\n")


def test_an_unused_column_that_is_shaped_like_a_date_is_named():
    rows = "1,B,31-01-2024@9h", "1,A,30-01-2024@9h"
    assert "'x' may hold times" in read(table("case,event,x", *rows)).warnings[0]
    assert "'due' (dates" in read(table("case,event,time,due", "1,A,5,2024-02-01 09:00")).summary


def gaps(log):
    return [second - log.times[0] for second in log.times]


def test_stamps_may_be_few_among_long_traces():
    trace = "".join(f"frame {i} of main.go\n" for i in range(70))
    log = read(
        f"{trace}2024-01-31 09:00:00 job=7 up\n{trace}2024-01-31 09:00:05 job=7 down\n", **JOB
    )
    assert gaps(log) == [0, 5]


def test_json_may_stand_behind_a_prefix():
    records = (
        {"pad": "x" * 150, "msg": msg, "job": 7, "time": 1706734800000 + 500 * i}
        for i, msg in enumerate(["up", "down"])
    )
    content = "".join(f"[pod/api] stdout | {json.dumps(record)}\n" for record in records)
    assert gaps(read(content, window="1h")) == [0, 0.5]
    assert by_case(read(content, case="job", event="msg")) == {"7": ["up", "down"]}


def test_a_web_servers_fields_give_the_route_and_the_status():
    header = "#Version: 1.0\n#Fields: date time sc-bytes cs-method cs-uri-stem c-ip sc-status\n"
    lines = [f"2024-01-31 21:05:00 404 GET /item/{n} 192.0.2.1 {n}\n" for n in (200, 503)]
    log = read(header + "".join(lines), window="1h", timezone="Asia/Tokyo")
    assert log.sequences == [["GET /item/<*> status=200", "GET /item/<*> status=503"]]
    assert (log.times[0], log.warnings) == (EVENING, [])
    assert read(lines[1], like=log).sequences == [["GET /item/<*> status=503"]]


@pytest.mark.parametrize(
    ("after", "fraction"),
    [(",250 up", 0.25), (",250Z up", 0.25), (",250,up", 0), (",25 up", 0), (",250.1.1.7 up", 0)],
)
def test_a_comma_after_the_seconds_may_start_a_field(after, fraction):
    assert read(f"2024-01-31 21:05:00{after} job=7\n", **JOB).times[0] == EVENING + fraction


def test_a_model_of_an_earlier_release_reads_its_lines_as_it_did():
    line = "2024-01-31 21:05:00,25 up job=7\n"
    log = read(line, **JOB)
    assert read(line, like=replace(log, schema=replace(log.schema, masking=2))).times[0] % 1 == 0.25


@pytest.mark.parametrize("write", [as_csv, as_jsonl])
def test_a_pattern_searches_the_message(write):
    texts = "job=ab opened", "job=cd opened", "idle", "job=ab closed"
    content = write(["time", "text"], list(enumerate(texts)))
    log = read(content, pattern=r"job=(\w+)", message="text")
    assert by_case(log) == {"ab": ["job=<*> opened", "job=<*> closed"], "cd": ["job=<*> opened"]}
    (arrivals,) = LiveReader(log.schema, Options()).read(content)
    assert arrivals.cases.to_list() == ["ab", "cd", "ab"]


def test_json_in_a_cell_and_lists_within_lists_are_explained():
    content = as_csv(
        ["case", "event", "more"], [(1, "A", '{"price": 3}'), (2, "A", '{"price": 4}')]
    )
    for name in "more", "more.price":
        with pytest.raises(InputError, match="'more' holds JSON"):
            read(content, use=name)
    batch = {"hosts": [{"files": [{"lines": [{"case": 1, "event": "A"}]}]}]}
    with pytest.raises(InputError, match=r"under 'lines'.*flatten"):
        read(f"{json.dumps(batch)}\n" * 2)


@pytest.mark.parametrize(
    "stamp", ["2024-01-31", "20240131210500", "21:05", "1706735100000000", "[  12.000345]"]
)
def test_lines_that_start_with_any_stamp_are_no_sequences(stamp):
    with pytest.raises(InputError, match="is a text log"):
        read(f"{stamp} disk full\n{stamp} disk cleaned\n")


@pytest.mark.parametrize("date", ["20240131", "31_01_2024", "2024年1月31日"])
def test_a_date_in_a_rare_style_is_named_too(date):
    log = read(table("case,event,time,due", f"1,A,2024-01-31 21:05,{date}"))
    assert f"'due' (dates, such as '{date}')" in log.summary


def test_a_log_may_start_within_a_trace_that_mentions_dates():
    frames = ["#1 /srv/shop/Cart.php(7): Cart->add()"] * 250
    trace = [
        "#2 /srv/shop/Day.php(9): Day->at('2020-02-02 02:02:02')",
        "AND t < '2020-02-02 02:02:02'",
    ]
    lines = [*frames, "[2024-01-31 21:05:00] failed", *trace, "[2024-01-31 21:06:00] retried"]
    assert read(table(*lines), window="1h", name="a.log").times.tolist() == [EVENING, EVENING + 60]


@pytest.mark.parametrize("prefix", ["2024-01-31 21:05:00 INFO ", "2024-01-31T21:05:00Z\tweb:"])
def test_json_with_no_time_has_that_of_its_prefix(prefix):
    log = read(prefix + '{"job": 7, "msg": "ran"}\n', case="job", event="msg")
    assert (by_case(log), log.times.tolist()) == ({"7": ["ran"]}, [EVENING])


def test_a_web_servers_fields_may_be_named_as_columns_and_come_in_any_order():
    header = "#Version: 1.0\n#Fields: time c-ip cs-method cs-uri-stem sc-status date"
    content = table(header, "21:05:00 192.0.2.9 GET /cart 503 2024-01-31")
    log = read(content, case="c-ip", event="sc-status")
    assert (by_case(log), log.times.tolist()) == ({"192.0.2.9": ["503"]}, [EVENING])
    assert read(content, window="1h").times.tolist() == [EVENING]


def test_lists_in_json_are_never_called_empty():
    rows = [(1, "A", [[n], [2]], [{"n": n}]) for n in range(2)]
    log = read(as_jsonl(["case", "event", "grid", "cart"], rows), use_all=True)
    assert [why.partition(",")[0] for why in log.unused.values()] == ["lists", "JSON"]
    with pytest.raises(InputError, match="a list within a list"):
        read('[[{"case": 1, "event": "A"}]]', name="a.json")
    assert "holds JSON" in read(as_csv(["case", "event"], [(1, '{"type": "A"}')])).warnings[0]


def test_a_pattern_that_finds_nothing_in_the_message_is_named():
    with pytest.raises(InputError, match="finds a case in no line"):
        read(table("level,text", "INFO,ran"), message="text", name="a.csv", **JOB)


def test_a_slash_lists_ids_only_if_its_parts_are_ids():
    log = read(table("case,event", "o1,A", "o2,A", "o1/o2,B"))
    assert by_case(log) == {"o1": ["A", "B"], "o2": ["A", "B"]}
    assert read(table("case,event", "2024/1,A", "2024/2,A", "7,A")).cases == [
        "2024/1",
        "2024/2",
        "7",
    ]


def test_full_width_digits_in_an_id_are_plain_ones():
    log = read(table("case,event", "A12,手順\uff11", "A\uff11\uff12,B"))
    assert by_case(log) == {"A12": ["手順\uff11", "B"]}
