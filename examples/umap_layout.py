"""Lays Fashion-MNIST's test images out with UMAP, from graphbuild's lists and from its own."""

import fashion
import numpy as np
import umap
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import graphbuild

images, labels = fashion.load("t10k")
indices, distances = graphbuild.build(images, k=14, metric="euclidean").to_knn()

# UMAP counts a row as the first of its own 15 neighbours.
indices = np.column_stack([np.arange(len(images)), indices])
distances = np.pad(distances, [(0, 0), (1, 0)])

for name, lists in (("graphbuild's", (indices, distances)), ("UMAP's own", (None, None, None))):
    layout = umap.UMAP(n_neighbors=15, precomputed_knn=lists, random_state=0).fit_transform(images)
    accuracy = cross_val_score(KNeighborsClassifier(15), layout, labels).mean()
    print(f"{name} lists: {accuracy:.1%} of the images have their neighbours' label in the layout")
