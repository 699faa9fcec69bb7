"""A million real rows that are cheap to make: lines of English as 256-dimensional embeddings.

The lines are the distinct ones, of four words or more, in Debian's dictionaries and kernel docs.
Each is the mean of MiniLM's token vectors, weighted against frequent tokens. The rows are shuffled,
so a prefix is a fair sample. Needs apt-get, scipy, tokenizers, safetensors and huggingface_hub.
"""

import gzip
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from scipy.sparse import csr_matrix
from tokenizers import Tokenizer

PACKAGES = ["dict-gcide", "dict-wn", "dict-foldoc", "linux-doc-6.1"]
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DIM = 256


def lines() -> list[list[str]]:
    found: dict[tuple[str, ...], None] = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["apt-get", "download", "-qq", *PACKAGES], cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", package, folder], check=True)
        for file in sorted(folder.rglob("*.dict.dz")) + sorted(folder.rglob("*.rst.gz")):
            for line in gzip.decompress(file.read_bytes()).decode(errors="ignore").splitlines():
                if len(words := re.findall("[a-z]{2,}", line.lower())) >= 4:
                    found[tuple(words)] = None
    return [list(words) for words in found]


def counts(rows: list[list[int]], width: int) -> csr_matrix:
    starts = np.cumsum([0, *map(len, rows)])
    columns = np.fromiter((column for row in rows for column in row), np.int32)
    return csr_matrix((np.ones(len(columns), np.float32), columns, starts), (len(rows), width))


def embeddings() -> np.ndarray:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    with safe_open(hf_hub_download(MODEL, "model.safetensors"), "np") as file:
        table = file.get_tensor("embeddings.word_embeddings.weight")
    words: dict[str, int] = {}
    numbered = [[words.setdefault(word, len(words)) for word in line] for line in lines()]
    spelt = [word.ids for word in tokenizer.encode_batch(list(words), add_special_tokens=False)]
    tokens = counts(numbered, len(words)) @ counts(spelt, len(table))
    tokens = tokens[np.random.default_rng(0).permutation(len(numbered))]

    share = np.asarray(tokens.sum(0)).ravel() / tokens.sum()
    table = (table - share @ table) * (1e-3 / (1e-3 + share))[:, None]
    sample = tokens[:50_000] @ table
    axes = np.linalg.eigh(sample.T @ sample)[1][:, : -DIM - 1 : -1]
    rows = tokens @ (table @ axes).astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
