"""The index suits its data, and what it expects of itself holds on rows it was not fitted to."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.datasets import synthetic
from graphbuild.config import Settings
from graphbuild.index.hashes import PolytopeHash, directions
from graphbuild.pipeline.build import goal_for, index_and_sample
from graphbuild.pipeline.resources import open_resources, read_inputs
from graphbuild.tuning import Tuning


@pytest.fixture
def sampled(tmp_path_factory):
    with ExitStack() as stack:

        def sample(rows, threshold, **more):
            settings = Settings(similarity_threshold=threshold, device="cpu", threads=2, **more)
            resources = stack.enter_context(open_resources(settings, tmp_path_factory.mktemp("s")))
            vectors, resources = read_inputs(rows, settings, resources)
            return index_and_sample(vectors, goal_for(settings, vectors, resources), resources)

        yield sample


def flat(count, dim):
    """Rows whose spectrum falls slowly, so that axes fit their own sample far too well."""
    rows = np.random.default_rng(0).standard_normal((count, dim), np.float32)
    return rows * np.arange(1, dim + 1, dtype=np.float32) ** -0.3


def test_as_many_pairs_pass_the_filter_as_the_width_was_chosen_for(sampled):
    sample = sampled(flat(6000, 384), 0.5)
    codes = sample.index.space.codes.read(0, 2000).astype(np.float32)
    squares = (codes**2).sum(axis=1)
    apart = np.add.outer(squares[:1000], squares[1000:]) - 2 * codes[:1000] @ codes[1000:].T
    passing = np.mean(apart <= sample.limit) * sample.pairs.total
    assert codes.shape[1] < 384 and 0.5 < sample.passing / passing < 2


def test_fine_codes_leave_few_of_a_short_codes_candidates(build_rows):
    rows, tuning = flat(3000, 128), Tuning(code_width=32)
    without, with_fine = (
        build_rows(rows, 0.4, tuning=replace(tuning, fine=fine)).manifest for fine in (False, True)
    )
    assert without["edges"] == with_fine["edges"] > 0
    assert with_fine["candidates"] < 10 * with_fine["edges"] < without["candidates"] / 10


def test_data_that_cells_prune_gets_more_cells_and_most_pairs_of_them_never_meet(sampled):
    rng = np.random.default_rng(0)
    pruned = sampled(rng.standard_normal((300_000, 3), np.float32), 0.9999)
    unpruned = sampled(rng.standard_normal((20_000, 64), np.float32), 0.3)
    assert len(pruned.index.cells.centroids) > 2 * 300_000**0.5
    assert len(unpruned.index.cells.centroids) < 20_000**0.5
    begin, end, first, last = pruned.index.cells.meetings(pruned.limit).T
    assert (end - begin) @ (last - first) < 0.2 * len(pruned.index.cells.groups) ** 2


@pytest.mark.parametrize(("count", "dim"), [(24, 40), (40, 40), (48, 5)])
def test_a_blocks_directions_are_orthogonal_or_evenly_spread(count, dim):
    stretch = np.pad(100 * np.eye(dim), [(0, 0), (0, -dim % 16)])
    block = directions(count, stretch, np.random.default_rng(0))[:, :dim] / 100
    gram = block @ block.T if count <= dim else block.T @ block * dim / count
    assert np.allclose(gram, np.eye(min(count, dim)), atol=0.02 if count <= dim else 0.3)


def test_one_direction_collides_as_a_hyperplane_does_and_whitening_evens_out_buckets(sampled):
    sample = sampled(synthetic.embeddings(synthetic.RECIPES["steady"], 3000, dim=32), 0.95,
                     tuning=Tuning(code_width=32))  # fmt: skip
    codes = sample.index.space.codes.read(0, 3000)

    def collisions(blocks, whitening):
        hasher = PolytopeHash(blocks, 300, 0, whitening).hasher(sample.index)
        return np.equal(*np.split(hasher.keys(codes, sample.resources.backend)[:, :, 0], 2)).mean(
            axis=1
        )

    a, b = np.split(codes / np.linalg.norm(codes, axis=1, keepdims=True), 2)
    in_theory = 1 - np.arccos(np.clip((a * b).sum(axis=1), -1, 1)) / np.pi
    assert np.abs(collisions((1,), 0.0) - in_theory).mean() < 0.03
    assert collisions((24,), 1.0).mean() == pytest.approx(1 / 48, rel=0.25)
    assert collisions((24,), 0.0).mean() > 1.2 * collisions((24,), 1.0).mean()
