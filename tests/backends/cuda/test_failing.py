"""A card that is shared, fills up or fails while a build is using it."""

from tempfile import TemporaryDirectory

import numpy as np
import pytest

import graphbuild
from graphbuild.backends import open_backend
from graphbuild.errors import GraphBuildError
from tests.backends.cuda.cases import clustered
from tests.backends.cuda.emulator import CudaError, EmulatedCuda, emulated_gpu
from tests.oracle import stored

ROWS = clustered(400, 24, topics=12)
BUILDS = {
    "exact": {"threshold": 0.85},
    "lsh": {"threshold": 0.85, "lsh_splits": 3, "lsh_rounds": 4},
    "lists": {"k": 4},
    "capped": {"threshold": 0.85, "max_neighbors": 3},
}


class Failing(EmulatedCuda):
    """Fails at every launch after the first `sound` ones, with CUDA's `status`: 2 is no memory."""

    sound, status = np.inf, 700

    def launchKernel(self, *args):
        if len(self.launches) >= self.sound:
            raise CudaError(self.status, f"status {self.status}")
        super().launchKernel(*args)


@pytest.fixture
def card(machine):
    card = Failing()
    machine.open = lambda index: emulated_gpu(card, index)
    open_backend("cuda")
    card.launches.clear()
    return card


def edges(device, threshold=None, **settings):
    settings |= {"threshold": threshold, "device": device, "threads": 2, "progress": False}
    with TemporaryDirectory() as folder:  # With no output, so few rows would stay on the CPU.
        graph = graphbuild.build(ROWS, output=f"{folder}/graph", **settings)
        return sorted(zip(*stored(graph)[:2], strict=True))


@pytest.mark.parametrize("settings", BUILDS.values(), ids=BUILDS)
def test_wherever_the_card_fills_up_the_cpu_finishes_the_same_graph(card, warnings, settings):
    true = edges("cpu", **settings)
    assert edges("auto", **settings) == true != [] and not warnings()
    card.status, launches = 2, len(card.launches)
    for card.sound in np.linspace(0, launches - 1, 9):
        card.launches.clear()
        assert edges("auto", **settings) == true
    (warning,) = warnings()
    assert "THE CPU TAKES OVER" in warning and "ran out of memory" in warning


def test_edges_that_a_task_had_written_before_its_card_failed_are_not_repeated(card):
    card.free_bytes, true = 4 << 20, edges("cpu", 0.5)  # So that a task has many batches.
    assert edges("auto", 0.5) == true
    packed = [at for at, name in enumerate(card.launches) if name == "pack_runs"]
    card.sound, card.launches = packed[-1], []
    assert edges("auto", 0.5) == true


def test_after_a_fault_auto_uses_the_cpu_and_cuda_says_to_start_again(card, warnings):
    card.sound = 5
    with pytest.raises(GraphBuildError, match=r"failed: status 700.*start the program"):
        edges("cuda", 0.85)
    card.sound = np.inf
    assert edges("auto", 0.85) == edges("cpu", 0.85) and len(card.launches) == 5
    assert "GPU IS NOT USED" in warnings()[0]
    with pytest.raises(GraphBuildError, match="start the program"):
        open_backend("cuda")


def test_a_card_that_was_full_is_used_again_by_the_next_build(card):
    card.free_bytes, ample = 0, card.free_bytes
    assert edges("auto", 0.85) and not card.launches
    card.free_bytes = ample
    assert edges("auto", 0.85) and card.launches


def test_each_build_takes_its_share_of_what_is_free_when_it_begins(card, warnings):
    card.free_bytes = 8 << 20
    assert edges("cuda", 0.85) == edges("cpu", 0.85) and not warnings()
    assert card.used == 0


def test_memory_that_is_taken_during_a_build_makes_its_passes_smaller(card, warnings, build_rows):
    backend = open_backend("cuda")
    card.free_bytes = 6 << 20
    found = stored(build_rows(ROWS, 0.85, backend=backend))
    assert sorted(zip(*found[:2], strict=True)) == edges("cpu", 0.85)
    assert warnings() == ["The GPU is short of memory, so it works in smaller passes."]


@pytest.mark.parametrize("device", ["cpu", "cuda:1"])
def test_a_transformer_searches_on_the_device_that_it_is_given(card, device):
    transformers = pytest.importorskip("graphbuild.sklearn", exc_type=ImportError)
    for kind in (transformers.KNeighborsTransformer, transformers.RadiusNeighborsTransformer):
        card.launches.clear()
        assert kind(device=device).fit_transform(ROWS[:50]).nnz >= 50
        assert bool(card.launches) == (device != "cpu")
