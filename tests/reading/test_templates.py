"""Templates of raw lines and of a column of messages."""

import itertools
import string

import pytest

from benchmarks.templates import grouping_accuracy, read_loghub
from latchhmm import InputError
from latchhmm.reading.log import EventLog
from latchhmm.reading.schema import LogSchema
from tests.reading.logs import as_csv, read

NAMES = ["".join(letters) for letters in itertools.product(string.ascii_lowercase[6:], repeat=2)]


def lines(*messages, stamp="2024-05-01 09:00:00", **options):
    text = "".join(f"{stamp} {message}\n" for message in messages)
    return read(text, window="1h", name="app.log", **options)


@pytest.mark.parametrize(
    ("message", "template"),
    [
        ("login user=ann host=alpha state=locked", "login user=<*> host=<*> state=locked"),
        ('{"userName": "ann", "status": 503}', '{"userName": "<*>", "status": 503}'),
        ("Failed password for ann from 10.0.0.1", "Failed password for <*> from <*>"),
        ("usr=ann server=alpha node=beta up", "usr=<*> server=<*> node=<*> up"),
        ("user logged out", "user logged out"),
        ("lost db.example.com in org.acme.Pool", "lost <*> in org.acme.Pool"),
        ("WARN [pool worker] org.acme.Pool: full", "WARN [<*>] org.acme.Pool: full"),
        ("WARN [payments] pool full", "WARN [payments] pool full"),
        ("done status=503 bytes=17", "done status=503 bytes=<*>"),
        ("sent 404 KB (12 ms)", "sent <*>"),
        ("exited with code 137 src=12 errno=-2", "exited with code 137 src=<*> errno=-2"),
        ("注文12件の在庫がありません", "注文<*>件の在庫がありません"),
        ("POST /orders/17/pay?coupon=x 503", "POST /orders/<*>/pay 503"),
        ("payment failed: no funds", "payment failed: no funds"),
    ],
)
def test_what_varies_is_masked_and_what_happened_is_not(message, template):
    assert lines(message).sequences == [[template]]


@pytest.mark.parametrize(
    ("stamp", "program"),
    [
        ("May  1 09:00:00", "kernel:"),
        ("2024-05-01T09:00:00.000001+02:00", "kernel:"),
        ("2024-05-01 09:00:00", "sshd[17]:"),
        ("<34>1 2024-05-01T09:00:00Z", "su - ID47 -"),
    ],
)
def test_renaming_a_host_changes_nothing(stamp, program):
    log = lines(f"alpha {program} disk full", f"alpha {program} disk fine", stamp=stamp)
    assert len(log.coded.symbols) == 2
    assert lines(f"BETA {program} disk full", stamp=stamp, like=log).sequences == [
        log.sequences[0][:1]
    ]


def test_an_access_log_keeps_method_route_and_status():
    line = '{} - - [01/May/2024:09:00:00 +0000] "{} HTTP/1.1" {} 512 "-" "{}"\n'
    text = line.format("10.0.0.1", "GET /cart/7?a=b", 200, "curl/8")
    text += line.format("proxy.example", "POST /cart/9", 503, "Mozilla/5.0 (X11)")
    assert read(text, window="1h").sequences == [["GET /cart/<*> 200", "POST /cart/<*> 503"]]


def test_a_few_codes_stay_and_many_numbers_do_not():
    log = lines(*(f"done upstream={(200, 503)[n % 2]} size={n} rc={n}" for n in range(180, 220)))
    assert log.coded.symbols == tuple(f"done upstream={n} size=<*> rc=<*>" for n in (200, 503))
    new = lines("done upstream=503 size=404 rc=9", "done upstream=404 size=1 rc=1", like=log)
    assert new.sequences == [[log.coded.symbols[1], "done upstream=404 size=<*> rc=<*>"]]


def test_keys_with_many_values_are_masked_even_where_they_vary_together():
    log = lines(*(f"sold shop={name} item={name}x" for name in NAMES))
    assert log.coded.symbols == lines("sold shop=new item=other", like=log).coded.symbols
    assert log.coded.symbols == ("sold shop=<*> item=<*>",)
    assert len(lines(*(f"action={name}" for name in NAMES[:150])).coded.symbols) == 150


def test_rare_routes_are_one():
    log = lines(*["GET /cart 200"] * 9, *(f"GET /blog/{name} 200" for name in NAMES[:40]))
    assert log.coded.symbols == ("GET /cart 200", "GET <*> 200")


def test_keep_leaves_its_matches_however_many_they_are():
    messages = [f"query failed with ORA-{n:05} for user ann after {n} tries" for n in range(40)]
    log = lines(*messages, keep=[r"ORA-\d+", r"user \w+"])
    assert len(log.coded.symbols) == 40
    kept = "query failed with ORA-00007 for user ann after <*> tries"
    assert lines(messages[7], like=log).sequences == [[kept]]
    with pytest.raises(InputError, match="needs raw text or --message"):
        read("case,event\n1,A\n", keep="A")


def test_a_column_of_messages_gives_templates_and_outcomes_are_searched_in_it():
    rows = [(1, "INFO", "read 5 rows"), (1, "WARN", "disk 7 is full"), (2, "INFO", "read 9 rows")]
    content = as_csv(["case", "level", "text"], rows)
    log = read(content, message="text", outcome=r"disk \d")
    assert (list(log.coded), log.labels) == ([["read <*> rows"]] * 2, [r"disk \d", "other"])
    assert read(content, like=log).labels == log.labels
    assert read(content, event="level", message="text").sequences[1] == [("INFO", "read <*> rows")]


def test_templates_of_the_first_release_keep_its_masking():
    template = "pm alpha app[<*>]: user=ann status=<*> <*>"
    schema = LogSchema(raw=True, stamp="syslog", window=3600, templates=(template,))
    old = EventLog([], lines("x").coded, schema=schema)
    log = lines("alpha app[3]: user=ann status=503 ok", stamp="May  1 01:00:00 pm", like=old)
    assert log.sequences == [[template]]
    assert log.cases == ["2000-05-01 13:00:00"]


def test_lines_that_no_stack_trace_explains_get_a_warning():
    trace = "failed\nTraceback (most recent call last):\n  File x\nKeyError: 'a'"
    assert lines("began", trace).warnings == []
    (warning,) = lines("began", "ended\n09h01 began").warnings
    assert warning.startswith("1 line joined to the line above that no stack trace explains")
    (warning,) = lines("id=1 began", "ended", pattern=r"id=(\d)").warnings
    assert "1 line with no case left out" in warning


def test_loghub_is_read_whole_and_grouped_well(shared):
    scores = [grouping_accuracy(*pair) for pair in read_loghub(shared / "formats/loghub").values()]
    assert (len(scores), sum(scores) / 16 > 0.8) == (16, True)
