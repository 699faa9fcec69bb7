"""Fashion-MNIST (Zalando Research), from Debian's `dataset-fashion-mnist` or $FASHION_MNIST."""

import gzip
import os
from pathlib import Path

import numpy as np

FOLDER = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def load(part: str) -> tuple[np.ndarray, np.ndarray]:
    """The images of "train" or "t10k" as rows of 784 values from 0 to 1, and their labels."""
    pixels, labels = (
        np.frombuffer(gzip.decompress((FOLDER / name).read_bytes()), np.uint8, offset=header)
        for name, header in (
            (f"{part}-images-idx3-ubyte.gz", 16),
            (f"{part}-labels-idx1-ubyte.gz", 8),
        )
    )
    return pixels.reshape(-1, 784) / np.float32(255), labels.astype(np.int64)


def principal(train: np.ndarray, test: np.ndarray, axes: int = 64) -> tuple[np.ndarray, np.ndarray]:
    """Both sets on the training images' first principal axes: a cheap embedding, free of labels."""
    mean = train.mean(axis=0)
    centred = train - mean
    basis = np.linalg.eigh(centred.T @ centred)[1][:, -axes:]
    return centred @ basis, (test - mean) @ basis


def few(labels: np.ndarray, per_class: int, seed: int) -> np.ndarray:
    """The rows whose labels a model may see."""
    rng = np.random.default_rng(seed)
    classes = (np.flatnonzero(labels == label) for label in range(10))
    return np.concatenate([rng.choice(rows, per_class, replace=False) for rows in classes])
