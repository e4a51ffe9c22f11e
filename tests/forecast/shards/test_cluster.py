"""On a real cluster of worker processes, which these tests start on this machine."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest

from latchhmm import InputError, LatchClassifier, fit_folder, predict_folder
from latchhmm.cli.main import main
from latchhmm.forecast.shards.cluster import Cluster
from tests import folders

distributed = pytest.importorskip("distributed")


def local_cluster(**options):
    addresses = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    quiet = {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    return distributed.LocalCluster(threads_per_worker=1, **addresses, **quiet, **options)


@pytest.fixture(scope="module")
def client():
    cluster = local_cluster(n_workers=2)
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(autouse=True)
def small(monkeypatch):
    folders.shrink(monkeypatch)


def predictions(classifier, folder, client=None):
    return np.concatenate([found for _, found in predict_folder(classifier, folder, client=client)])


def test_the_commands_give_what_one_process_gives(client, tmp_path, capsys):
    folder, printed = str(folders.orders(tmp_path / "log")), []
    question = ["--outcome", "Refund", "--end", "Close", "--use", "amount", "--max-rules", "3"]
    for flags in [], ["--scheduler", client.scheduler.address]:
        model = str(tmp_path / f"model-{len(flags)}")
        assert main(["fit", folder, "-o", model, *question, *flags]) == 0
        assert main(["predict", model, folder, "--reasons", *flags]) == 0
        assert main(["evaluate", model, folder, "--json", *flags]) == 0
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]
    assert "1. amount is over 70:" in printed[0]


def test_bad_input_on_a_worker_is_an_ordinary_error(client, tmp_path):
    folder = folders.rare_pair(tmp_path / "log")
    (folder / "part-1.parquet").write_bytes(b"PAR1 and no more")
    with pytest.raises(InputError, match=r"part-1.parquet is a cut-off"):
        fit_folder(LatchClassifier(), folder, client=client)
    with pytest.raises(InputError, match=r"cannot see .*elsewhere"):
        Cluster(client, print).check_reach([str(folder)], str(tmp_path / "elsewhere"))


def test_killing_a_worker_changes_nothing(client, tmp_path):
    folder, killed = folders.many_causes(tmp_path / "log"), {}
    expected = fit_folder(folders.grower(), folder)

    def kill(stage, fraction):
        """Once while the files are encoded, and once when the workers hold the cases."""
        if stage in ("encoding", "finishing") and stage not in killed:
            client.wait_for_workers(2)
            holdings = client.has_what()
            busiest = max(holdings, key=lambda worker: len(holdings[worker]))
            killed[stage] = client.run(os.getpid, workers=[busiest])[busiest]
            os.kill(killed[stage], signal.SIGKILL)

    found = fit_folder(folders.grower(), folder, client=client, progress=kill)
    assert len(set(killed.values())) == 2
    assert len(found.model_.rules) > 2
    np.testing.assert_allclose(
        predictions(found, folder, client), predictions(expected, folder), rtol=1e-9
    )


def test_an_adaptive_cluster_starts_its_first_worker_for_us(tmp_path):
    with local_cluster(n_workers=0, processes=False, protocol="tcp") as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=100)
        with distributed.Client(cluster, set_as_default=False) as client:
            runner = Cluster(client, lambda *_: None)
            runner.check_reach([], str(tmp_path))
            assert runner.map("reading", abs, [-1, 2]) == [1, 2]


def test_a_cluster_that_stays_empty_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("latchhmm.forecast.shards.cluster._WORKER_SECONDS", 0.1)
    with (
        local_cluster(n_workers=0) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        pytest.raises(InputError, match="no workers"),
    ):
        Cluster(client, print).check_reach([], str(tmp_path))


SCHEDULER = """
import os, time
from tests.forecast.shards.test_cluster import local_cluster

cluster = local_cluster(n_workers=1, processes=False, protocol="tcp")
print(cluster.scheduler_address, flush=True)
while "reading" not in str(list(cluster.scheduler.tasks)):
    time.sleep(0.005)
os._exit(0)
"""
IMPATIENT = """
from latchhmm.cli.main import run
from latchhmm.forecast.shards import cluster

cluster._CONNECT_SECONDS = 2
run()
"""


def test_a_lost_scheduler_is_one_line_of_error(tmp_path):
    folder, root = folders.rare_pair(tmp_path / "log"), Path(__file__).parents[3]
    with subprocess.Popen(
        [sys.executable, "-c", SCHEDULER], cwd=root, stdout=PIPE, text=True
    ) as it:
        command = ["fit", folder, "-o", tmp_path / "m", "--scheduler", it.stdout.readline().strip()]
        done = subprocess.run([sys.executable, "-c", IMPATIENT, *command], stderr=PIPE, text=True)
        it.kill()
    assert done.returncode == 2
    assert done.stderr.startswith("error: the Dask scheduler is no longer there")
    assert done.stderr.count("\n") == 1
