from latchhmm.paper import protocol
from latchhmm.paper.systems import System


def outcomes(results):
    return [[(run.learnt, run.updates) for run in result.runs] for result in results]


def test_a_system_without_latches_stops_after_the_lag_at_which_it_fails(monkeypatch):
    monkeypatch.setitem(protocol.SYSTEMS, "latch", (System("IOHMM", 1, 5),))
    scope, fractions = protocol.Scope(1, (2, 10, 12), (), ()), []
    results = list(protocol.run(["latch"], scope, 0, 1, lambda _, done: fractions.append(done)))
    assert [(r.setting, r.training, r.n_stuck) for r in results] == [
        (2, "published", 0),
        (2, "defaults", 0),
        (10, "published", 1),
        (10, "defaults", 0),
        (12, "defaults", 0),
    ]
    assert fractions == sorted(fractions)
    assert (fractions[0], fractions[-1]) == (0, 1)


def test_results_depend_on_the_seed_and_not_on_what_else_is_run():
    scope = protocol.Scope(2, (2,), (5,), ())
    alone = outcomes(protocol.run(["order"], scope, 0, 1))
    together = protocol.run(["latch", "order"], scope, 0, 1)
    assert outcomes(result for result in together if result.task == "order") == alone
    assert outcomes(protocol.run(["order"], scope, 1, 1)) != alone
    assert any(runs[0] != runs[1] for runs in alone if runs)
