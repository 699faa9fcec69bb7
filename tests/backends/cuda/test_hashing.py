import numpy as np
import pytest

from graphbuild.backends.cpu import CpuBackend
from graphbuild.backends.protocol import Planes
from tests.backends.cuda.cases import clustered, units


def random_planes(rounds, splits, dim):
    rng = np.random.default_rng(1)
    return Planes(rng.standard_normal((rounds, splits, dim)), rng.standard_normal((rounds, splits)))


def float64_keys(rows, planes):
    above = np.einsum("nd,rsd->nrs", units(rows), planes.normals) > planes.offsets
    above = np.pad(above, [(0, 0), (0, 0), (0, -above.shape[2] % 32)])
    return np.ascontiguousarray(np.packbits(above, axis=2, bitorder="little")).view("<u4")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("count", "dim", "rounds", "splits"),
    [(1, 1, 1, 1), (150, 7, 3, 12), (9, 200, 2, 32), (17, 33, 5, 33), (40, 66, 2, 300)],
)
def test_keys_are_the_signs_that_float64_gives(cuda, dtype, count, dim, rounds, splits):
    rows, planes = clustered(count, dim, dtype), random_planes(rounds, splits, dim)
    keys = cuda.hash_rows(rows, planes)
    assert keys.dtype == np.uint32 and np.array_equal(keys, float64_keys(rows, planes))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_a_hair_from_a_plane_fall_on_the_side_that_float64_says(cuda, dtype):
    rows, planes = clustered(64, 200, dtype), random_planes(2, 32, 200)
    heights = np.einsum("nd,nd->n", units(rows), planes.normals.reshape(64, 200))
    planes.offsets[:] = (heights + np.resize([1e-10, -1e-10], 64)).reshape(2, 32)
    assert np.array_equal(cuda.hash_rows(rows, planes), float64_keys(rows, planes))


@pytest.mark.parametrize(
    ("dtype", "length"), [(np.float32, 1e37), (np.float32, 1e-41), (np.float64, 1e300)]
)
def test_rows_whose_squares_overflow_or_vanish_are_hashed(cuda, dtype, length):
    rows, planes = (clustered(20, 9, np.float64) * length).astype(dtype), random_planes(2, 20, 9)
    assert np.array_equal(cuda.hash_rows(rows, planes), float64_keys(rows, planes))


def test_a_zero_row_is_above_no_plane(cuda):
    assert not cuda.hash_rows(np.zeros((3, 5), np.float32), random_planes(2, 40, 5)).any()


def test_keys_equal_the_cpus_whatever_the_arrays_layout(cuda):
    rows, planes = np.asfortranarray(clustered(60, 12))[::2], random_planes(4, 24, 12)
    assert np.array_equal(cuda.hash_rows(rows, planes), CpuBackend().hash_rows(rows, planes))


def test_no_rows_give_no_keys(cuda):
    assert cuda.hash_rows(np.zeros((0, 5)), random_planes(2, 40, 5)).shape == (0, 2, 2)
