"""The benchmark data sets, made once and kept in a folder as `.npy` and as TFRecord shards.

    python -m benchmarks.datasets FOLDER [NAME ...]

Fashion-MNIST (Zalando Research) and WordNet (Princeton University) come from Debian's
`dataset-fashion-mnist` and `wordnet-base`. `tokens` is the token table of FacebookAI/roberta-base,
from Hugging Face, and `lines` is described in lines.py. The synthetic sets need nothing but NumPy.
Embedding WordNet takes up to half an hour of one core; the others take seconds.
"""

import gzip
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.datasets import synthetic

FASHION = Path("/usr/share/datasets/fashion-mnist")
WORDNET = Path("/usr/share/wordnet")
REFERENCE_ROWS = 800_000


def fashion() -> np.ndarray:
    """The 60,000 training images, then the 10,000 test images."""
    files = (FASHION / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))
    pixels = [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=16) for f in files]
    return np.concatenate(pixels).reshape(-1, 784).astype(np.float32)


def glosses() -> list[str]:
    return [
        line.partition("|")[2].strip()
        for part in ("noun", "verb", "adj", "adv")
        for line in (WORDNET / f"data.{part}").read_text().splitlines()
        if not line.startswith(" ")
    ]


def wordnet() -> np.ndarray:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    return np.asarray(model.encode(glosses(), batch_size=128), np.float32)


def tokens() -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download("FacebookAI/roberta-base", "model.safetensors"), "np") as file:
        return file.get_tensor("roberta.embeddings.word_embeddings.weight")


def english_lines() -> np.ndarray:
    from benchmarks.datasets.lines import embeddings

    return embeddings()


def recipe(name: str, rows: int = REFERENCE_ROWS) -> Callable[[], np.ndarray]:
    return lambda: synthetic.embeddings(synthetic.RECIPES[name], rows)


def gaussian() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((100_000, 256), np.float32)


@dataclass(frozen=True)
class Dataset:
    """Rows, and the cosine at which they are joined. Its files are made on first use."""

    name: str
    source: "Callable[[], np.ndarray] | Dataset" = field(compare=False)
    threshold: float
    shard_count: int = 16
    row_limit: int | None = None

    def first(self, rows: int) -> "Dataset":
        """The data set of this one's first rows."""
        return Dataset(f"{self.name}-first-{rows}", self, self.threshold, row_limit=rows)

    def npy(self, folder: Path) -> Path:
        path = folder / f"{self.name}.npy"
        if not path.exists():
            rows = self.source() if callable(self.source) else self.source.vectors(folder)
            folder.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(".partial.npy")
            np.save(partial, rows[: self.row_limit])
            partial.rename(path)
        return path

    def vectors(self, folder: Path) -> np.ndarray:
        return np.load(self.npy(folder), mmap_mode="r")

    def shards(self, folder: Path) -> Path:
        path = folder / self.name
        if not path.exists():
            write_shards(self.vectors(folder), path, self.shard_count)
        return path


DATASETS = {
    dataset.name: dataset
    for dataset in (
        Dataset("dense", recipe("dense"), 0.95, 2988),
        Dataset("sparse", recipe("sparse"), 0.95, 2988),
        Dataset("fashion", fashion, 0.95),
        Dataset("wordnet", wordnet, 0.8),
        Dataset("tokens", tokens, 0.5),
        Dataset("lines", english_lines, 0.8),
        Dataset("gaussian", gaussian, 0.25),
        Dataset("steady-200000", recipe("steady", 200_000), 0.95),
        Dataset("steady-3200000", recipe("steady", 3_200_000), 0.95),
    )
}


def write_shards(vectors: np.ndarray, folder: Path, count: int) -> None:
    """Writes the rows in order to `count` TFRecord files, each row with a 32-character ID."""
    from graphbuild.sources.formats.example_writer import write_examples

    partial = folder.with_name(folder.name + ".partial")
    partial.mkdir(parents=True, exist_ok=True)
    bounds = np.linspace(0, len(vectors), count + 1).astype(int)
    for shard in range(count):
        start, stop = bounds[shard : shard + 2]
        ids = [hashlib.md5(b"%d" % row).hexdigest() for row in range(start, stop)]
        write_examples(partial / f"part-{shard:05d}.tfrecord", ids, vectors[start:stop])
    partial.rename(folder)
