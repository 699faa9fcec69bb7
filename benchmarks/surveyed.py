"""The planner's survey of a data set, for the benchmarks that look inside a build."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.datasets import Dataset
from graphbuild import GraphBuilderConfig
from graphbuild.planning.goal import Goal
from graphbuild.planning.survey import Survey, survey_vectors
from graphbuild.progress import showing
from graphbuild.reading import read_inputs
from graphbuild.resources import Site, open_site


@contextmanager
def surveyed(dataset: Dataset, folder: Path, recall: float = 1) -> Iterator[tuple[Survey, Site]]:
    config = GraphBuilderConfig(similarity_threshold=dataset.threshold, recall=recall, device="cpu")
    scratch = tempfile.TemporaryDirectory(dir=folder)
    with showing(False), scratch as at, open_site(config, Path(at)) as site:
        vectors, site = read_inputs(dataset.shards(folder), config, site)
        yield survey_vectors(vectors, Goal.of(config), site), site
