"""Accelerate, transformers.Trainer and Lightning, on two ranks that run the jobs of `rank`."""

import os
import re
import subprocess
import sys

import pytest

from tests.helpers import ROOT, load_json
from tests.servers import free_port
from tests.training.rank import REFUSED, ROWS, WHOLE


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    env = os.environ | {
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        "PYTHONPATH": str(ROOT),
    }
    ranks = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.training.rank", folder, rank],
            env=env | {"RANK": rank, "LOCAL_RANK": rank},
        )
        for rank in "01"
    ]
    try:
        assert [rank.wait(400) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (load_json(folder / f"{rank}.json") for rank in "01")
    return {name: (first[name], second[name]) for name in first}


@pytest.mark.parametrize("job", WHOLE)
def test_each_row_comes_once_an_epoch_and_epochs_differ(results, job):
    first, second = results[job]
    assert not isinstance(first, str), first
    epochs = [mine + yours for mine, yours in zip(first, second, strict=True)]
    assert list(map(sorted, epochs)) == [list(range(ROWS))] * len(epochs)
    assert len(set(map(tuple, epochs))) == len(epochs) >= (2 if "accelerate" in job else 3)


@pytest.mark.parametrize(
    "job",
    [
        job
        for job in WHOLE
        if re.fullmatch(r"(trainer|lightning), .*(resumed|stateful|midway|last batch)", job)
    ],
)
def test_resuming_changes_no_order(results, job):
    assert results[job] == results[job.partition(",")[0]]


@pytest.mark.parametrize("reason", REFUSED)
def test_what_would_lose_or_repeat_rows_is_refused_in_each_rank(results, reason):
    for message in results[reason]:
        assert reason in message and "shard=" in message


def test_the_ways_round_a_last_step_that_is_not_full(results):
    (first, _), (second, _) = results["filled"]
    assert len(first + second) == 46 and set(first + second) == set(range(45))
    (first, _), (second, _) = results["dropped"]
    assert len(first + second) == len(set(first + second)) == 40
    assert results["evaluated"] == (list(range(45)),) * 2


def test_the_state_of_a_rank_that_read_nothing_is_refused(results):
    assert "a rank that read nothing" in results["idle"][0]


def test_packed_documents_stay_apart_under_accelerate(results):
    assert results["packed"] == (True, True)
