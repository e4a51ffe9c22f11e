from latchhmm.paper.figures import draw
from latchhmm.paper.results import Result, Run
from latchhmm.paper.systems import LSTM, System
from latchhmm.paper.tables import tables

LATCH = System("MIOFHMM", 1, 11)
STUCK = Run(False, False, 300, 9.0, {})


def learnt(updates, seconds, errors=None):
    return Run(True, True, updates, seconds, errors or {})


def rows(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]


VALUE = [
    Result("value", None, LATCH, "published", (STUCK, STUCK)),
    Result(
        "value",
        None,
        LATCH,
        "defaults",
        (learnt(10, 0.01, {10: 0, 1000: 0}), STUCK, learnt(20, 0.03, {10: 0, 1000: 0.0001})),
    ),
    Result("value", None, LSTM, "published", (learnt(100, 0.05, {10: 0.01, 1000: 0.9}),)),
]


def test_means_leave_stuck_runs_out_and_stand_beside_the_papers():
    text = tables(VALUE)
    ours = ["47%, 15 updates, 77 min", "2 of 2", "1 of 3, 15 updates, 20 ms"]
    assert ["value", "MIOFHMM 1x11", *ours] in rows(text)
    assert "LSTM: paper 128x slower; our defaults 2.5x faster." in text


def test_a_small_error_is_not_shown_as_none():
    assert ["MIOFHMM, our defaults", "0", "0.005%"] in rows(tables(VALUE))


def test_a_system_that_cannot_represent_the_task_is_not_called_stuck():
    result = Result("order", 20, System("MIOHMM", 1, 9), "published", ())
    assert rows(tables([result]))[-1][3] == "cannot represent it"
    assert (result.to_json()["representable"], result.to_json()["stuck"]) == (False, None)


def test_figure_draws_the_means_with_the_lstm_in_both_panels():
    curves = [
        {line.get_label(): line.get_xydata().tolist() for line in panel.lines}
        for panel in draw(VALUE).axes
    ]
    rival = [[10, 0.01], [1000, 0.9]]
    assert curves == [{"LSTM": rival}, {"MIOFHMM": [[10, 0], [1000, 0.00005]], "LSTM": rival}]
