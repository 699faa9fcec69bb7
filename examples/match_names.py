"""Matches two lists of names one to one, in spite of typing errors and abbreviations.

    python match_names.py LEFT.txt RIGHT.txt > matches.tsv

Each file has one name on a line. It needs scikit-learn.
"""

import sys
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer

import graphbuild

LEAST = 0.4  # The cosine below which a name is left without a match.

left, right = (Path(name).read_text(encoding="utf-8-sig").splitlines() for name in sys.argv[1:])
trigrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), strip_accents="unicode")
rows = trigrams.fit_transform(left + right)

# With k=1, `mutual` keeps a pair only if each name is the other's best match.
graph = graphbuild.build(
    rows[: len(left)], against=rows[len(left) :], k=1, mutual=True, threshold=LEAST
)
for pair in graph.to_arrow().sort_by("src").to_pylist():
    print(left[pair["src"]], right[pair["dst"]], f"{pair['weight']:.3f}", sep="\t")
