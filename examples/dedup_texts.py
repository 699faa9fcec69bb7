"""From a table of texts (a CSV of `id` and `text`) to a clean training set and a leakage report."""

import sys

import fortunes
import pandas as pd
from sentence_transformers import SentenceTransformer

import graphbuild

table = pd.read_csv(sys.argv[1]) if len(sys.argv) > 1 else fortunes.load()
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
table["embedding"] = list(model.encode(table["text"].tolist()))
test = table.sample(frac=0.1, random_state=0)
train = table.drop(test.index)

# Of texts that say the same, keep the longest.
keep = graphbuild.dedup(train, threshold=0.9, prefer=train["text"].str.len())["keep"].to_numpy()
train[keep].to_parquet("train.parquet")
print(f"Dropped {len(train) - keep.sum()} of {len(train):,} training rows as duplicates.")

matches = graphbuild.dedup(test, against=train[keep], threshold=0.9)
leaks = matches.drop_null().to_pandas().drop(columns="keep").sort_values("weight")
text = table.set_index("id")["text"]
leaks["text"], leaks["training_text"] = leaks["id"].map(text), leaks["duplicate_of"].map(text)
leaks.to_csv("leaks.csv", index=False)
print(f"{len(leaks)} of {len(test):,} test rows repeat a training row; see leaks.csv.")
