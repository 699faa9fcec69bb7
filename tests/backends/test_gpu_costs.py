"""A GPU's prices follow from its card, and from whether the rows fit on it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import graphbuild
from graphbuild.backends.card import Card
from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.gpu_costs import GpuCosts
from graphbuild.config import Settings
from graphbuild.metrics import metric_named
from graphbuild.vectors.table import Table
from tests.backends.cuda.cases import clustered
from tests.backends.cuda.emulator import CARDS, emulated_backend

T4, A100, L40S, H100 = map(Card.of, CARDS.values())


def costs_for(card, rows, metric="cosine", dim=768):
    table = Table(Path("rows"), np.dtype(np.float32), rows, dim)
    return GpuCosts(card).for_rows(table, metric_named(metric))


def planned(card, threads):
    """The forecast for that card, with the CPU's kernels in its place."""
    backend = CpuBackend()
    backend.costs, backend.refines = GpuCosts(card), False
    settings = Settings(similarity_threshold=0.9, backend=backend, threads=threads, progress=False)
    return graphbuild.plan(clustered(3000, 32, topics=300), settings)


@pytest.mark.parametrize(
    ("card", "int8", "float64", "bandwidth"),
    [(T4, 130, 0.254, 0.32), (A100, 624, 9.7, 2.04), (L40S, 733, 1.43, 0.864)],
)
def test_the_peaks_are_those_of_nvidias_data_sheets(card, int8, float64, bandwidth):
    rates = np.array([card.int8_rate, card.float64_rate, card.bandwidth]) / 1e12
    assert rates == pytest.approx([int8, float64, bandwidth], rel=0.01)


def test_a_back_end_is_priced_as_its_own_card():
    slow, fast = (emulated_backend(arch=arch).costs for arch in (75, 90))
    assert slow.pair(256) > 10 * fast.pair(256) and slow.row(768) > 10 * fast.row(768)


def test_float64_is_dear_only_on_a_card_that_is_slow_at_it():
    def ratio(card):
        by_distance, by_cosine = (costs_for(card, 1000, name) for name in ("euclidean", "cosine"))
        return by_distance.candidate(768) / by_cosine.candidate(768)

    assert ratio(H100) < 2 and ratio(L40S) > 20


def test_rows_that_do_not_fit_on_the_card_are_priced_as_fetched_by_the_host():
    fitting, beyond = costs_for(H100, 14_000_000), costs_for(H100, 17_000_000)
    assert fitting.holds_rows and not beyond.holds_rows
    assert beyond.scoring(1e8, 10**7, 768) > 20 * fitting.scoring(1e8, 10**7, 768)


def test_shortlists_that_do_not_fit_beside_the_rows_are_priced_as_the_cpus():
    def are_kept(rows):
        return costs_for(H100, rows).for_lists(rows, 768, 24).KEEPS_LISTS

    assert are_kept(10_000_000) and not are_kept(14_000_000)
    assert are_kept(30_000_000) and not are_kept(50_000_000)  # These rows stay on the host.


def test_the_cards_time_does_not_depend_on_the_hosts_cores():
    crawling = replace(H100, clock=1.0, bandwidth=1e3)
    one, two = (planned(crawling, threads).seconds for threads in (1, 2))
    assert one > 100 and one == pytest.approx(two, rel=0.02)
