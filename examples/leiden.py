"""Clusters Fashion-MNIST's test images with Scanpy's Leiden, on our lists and scikit-learn's."""

import fashion
import scanpy
from sklearn.metrics import adjusted_mutual_info_score

from graphbuild.sklearn import KNeighborsTransformer

(train, _), (test, labels) = fashion.load("train"), fashion.load("t10k")
data = scanpy.AnnData(fashion.principal(train, test)[1])

transformers = {"graphbuild's": KNeighborsTransformer(n_neighbors=15), "scikit-learn's": "sklearn"}
for name, transformer in transformers.items():
    scanpy.pp.neighbors(data, n_neighbors=15, use_rep="X", transformer=transformer)
    scanpy.tl.leiden(data, flavor="igraph", n_iterations=2, resolution=0.5)
    clusters = data.obs["leiden"]
    agreement = adjusted_mutual_info_score(labels, clusters)
    print(f"Scanpy on {name} lists: {clusters.nunique()} clusters, agreement {agreement:.3f}")
