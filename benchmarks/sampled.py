"""A data set's index and sample, for the benchmarks that look inside a build."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.datasets import Dataset
from graphbuild.backends.resources import Resources
from graphbuild.config import Settings
from graphbuild.index.sample import Sample
from graphbuild.pipeline.build import index_and_sample
from graphbuild.pipeline.resources import open_resources, read_inputs
from graphbuild.progress import showing


@contextmanager
def sampled(
    dataset: Dataset, folder: Path, recall: float = 1
) -> Iterator[tuple[Sample, Resources]]:
    settings = Settings(similarity_threshold=dataset.threshold, recall=recall, device="cpu")
    scratch = tempfile.TemporaryDirectory(dir=folder)
    with showing(False), scratch as at, open_resources(settings, Path(at)) as resources:
        vectors, resources = read_inputs(dataset.shards(folder), settings, resources)
        yield index_and_sample(vectors, settings, resources), resources
