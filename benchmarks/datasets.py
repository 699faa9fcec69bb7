"""The benchmark data sets, made once and kept in a folder as `.npy` and as TFRecord shards.

    python -m benchmarks.datasets FOLDER [NAME ...]

Fashion-MNIST (Zalando Research) and WordNet (Princeton University) come from Debian's
`dataset-fashion-mnist` and `wordnet-base`. `tokens` is the token table of FacebookAI/roberta-base,
from Hugging Face, and `lines` is described in lines.py. The synthetic sets need nothing but NumPy.
"""

import argparse
import gzip
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import synthetic

FASHION = Path("/usr/share/datasets/fashion-mnist")
WORDNET = Path("/usr/share/wordnet")
REFERENCE_ROWS = 800_000


def fashion() -> np.ndarray:
    """The 60,000 training images, then the 10,000 test images."""
    files = (FASHION / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))
    pixels = [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=16) for f in files]
    return np.concatenate(pixels).reshape(-1, 784).astype(np.float32)


def wordnet() -> np.ndarray:
    from sentence_transformers import SentenceTransformer

    glosses = [
        line.partition("|")[2].strip()
        for part in ("noun", "verb", "adj", "adv")
        for line in (WORDNET / f"data.{part}").read_text().splitlines()
        if not line.startswith(" ")
    ]
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    return np.asarray(model.encode(glosses, batch_size=128), np.float32)


def tokens() -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download("FacebookAI/roberta-base", "model.safetensors"), "np") as file:
        return file.get_tensor("roberta.embeddings.word_embeddings.weight")


def lines() -> np.ndarray:
    from benchmarks.lines import embeddings

    return embeddings()


def recipe(name: str, rows: int = REFERENCE_ROWS) -> Callable[[], np.ndarray]:
    return lambda: synthetic.embeddings(synthetic.RECIPES[name], rows)


def gaussian() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((100_000, 256), np.float32)


@dataclass(frozen=True)
class Dataset:
    name: str
    make: Callable[[], np.ndarray]
    threshold: float
    shard_count: int
    shared: str = ""  # The set whose files it uses.

    def npy(self, folder: Path) -> Path:
        return folder / f"{self.shared or self.name}.npy"

    def vectors(self, folder: Path) -> np.ndarray:
        path = self.npy(folder)
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(".partial.npy")
            np.save(partial, self.make())
            partial.rename(path)
        return np.load(path, mmap_mode="r")

    def shards(self, folder: Path) -> Path:
        path = folder / (self.shared or self.name)
        if not path.exists():
            write_shards(self.vectors(folder), path, self.shard_count)
        return path


def steady(rows: int) -> Dataset:
    return Dataset(f"steady-{rows}", recipe("steady", rows), 0.95, 16)


DATASETS = {
    d.name: d
    for d in (
        Dataset("dense", recipe("dense"), 0.95, 2988),
        Dataset("sparse", recipe("sparse"), 0.95, 2988),
        Dataset("fashion", fashion, 0.95, 16),
        Dataset("wordnet", wordnet, 0.8, 16),
        Dataset("gaussian", gaussian, 0.25, 16),
        Dataset("wordnet-0.5", wordnet, 0.5, 16, "wordnet"),
        Dataset("tokens", tokens, 0.5, 16),
        Dataset("lines", lines, 0.8, 16),
        steady(3_200_000),
    )
}


def write_shards(vectors: np.ndarray, folder: Path, count: int) -> None:
    """Rows in order over `count` TFRecord files, each row with a 32-character ID."""
    from graphbuild.sources.formats.example_writer import write_examples

    partial = folder.with_name(folder.name + ".partial")
    partial.mkdir(parents=True, exist_ok=True)
    bounds = np.linspace(0, len(vectors), count + 1).astype(int)
    for shard in range(count):
        start, stop = bounds[shard : shard + 2]
        ids = [hashlib.md5(b"%d" % row).hexdigest() for row in range(start, stop)]
        write_examples(partial / f"part-{shard:05d}.tfrecord", ids, vectors[start:stop])
    partial.rename(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(DATASETS))
    args = parser.parse_args()
    for name in args.names:
        print(DATASETS[name].shards(args.folder))
