"""Finds the Fashion-MNIST test images that nearly repeat a training image.

With a file name as its argument, it also draws some of the pairs (this needs matplotlib).
"""

import sys
import tempfile

import fashion
import numpy as np

from graphbuild import GraphBuilderConfig, build_graph_from_config

(train, train_labels), (test, test_labels) = fashion.load("train"), fashion.load("t10k")

with tempfile.TemporaryDirectory() as folder:
    # Without centering, any two images with the same outline have a high cosine.
    config = GraphBuilderConfig(similarity_threshold=0.98, against=train, center=True)
    graph = build_graph_from_config(test, folder, config)
    pairs = graph.to_scipy()[: len(test), len(test) :]  # The test images are numbered first.

cosine, twin = pairs.max(axis=1).toarray().ravel(), pairs.argmax(axis=1).ravel()
for least in (0.999, 0.995, 0.99, 0.98):
    found = np.flatnonzero(cosine >= least)
    same = np.count_nonzero(test_labels[found] == train_labels[twin[found]])
    print(f"cosine {least} or more: {len(found)} test images, {same} with their twin's label")

if len(sys.argv) > 1:
    from matplotlib import pyplot

    ranked = np.argsort(-cosine)[: np.count_nonzero(cosine)]
    shown = ranked[np.geomspace(1, len(ranked), 10).round().astype(int) - 1]
    figure, columns = pyplot.subplots(2, len(shown), figsize=(9, 2.1), layout="constrained")
    for (top, bottom), row in zip(columns.T, shown, strict=True):
        top.set_title(f"{cosine[row]:.4f}", fontsize=9)
        for axes, image in ((top, test[row]), (bottom, train[twin[row]])):
            axes.imshow(image.reshape(28, 28), cmap="gray_r", vmin=0, vmax=1)
            axes.set(xticks=[], yticks=[])
    columns[0, 0].set_ylabel("test")
    columns[1, 0].set_ylabel("training")
    figure.savefig(sys.argv[1])
