"""Runs every kernel on a small case and compares with the CPU, before a GPU is trusted."""

from graphbuild.backends.cuda.backend import CudaBackend
from graphbuild.backends.cuda.selfcheck.joins import check_joins
from graphbuild.backends.cuda.selfcheck.lists import check_lists
from graphbuild.backends.cuda.selfcheck.load import check_under_load
from graphbuild.execute.cancel import listening


def check(gpu: CudaBackend) -> None:
    """Raises GraphBuildError, naming the step, if `gpu` disagrees with the CPU."""
    with listening(None):
        check_joins(gpu)
        check_lists(gpu)
        check_under_load(gpu, gpu.gpu.busy_blocks)
