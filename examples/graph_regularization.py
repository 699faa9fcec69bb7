"""Graph-regularised training in TensorFlow on Fashion-MNIST, with 10 labels a class."""

import tempfile

import fashion
import numpy as np
import tensorflow as tf

from graphbuild import GraphBuilderConfig, build_graph_from_config, nsl

NEIGHBORS = 10
(train, labels), (test, test_labels) = fashion.load("train"), fashion.load("t10k")
train, test = fashion.principal(train, test)
FEATURES = {
    "x": tf.io.FixedLenFeature(train.shape[1:], tf.float32),
    "label": tf.io.FixedLenFeature([], tf.int64),
}


def write(path: str, rows: np.ndarray, labeled: bool) -> str:
    with tf.io.TFRecordWriter(path) as writer:
        for row in rows:
            example = tf.train.Example()
            example.features.feature["id"].bytes_list.value.append(b"%d" % row)
            example.features.feature["x"].float_list.value.extend(train[row].tolist())
            if labeled:
                example.features.feature["label"].int64_list.value.append(labels[row])
            writer.write(example.SerializeToString())
    return path


def accuracy(packed: str, strength: float, seed: int) -> float:
    tf.keras.utils.set_random_seed(seed)
    hidden, logits = tf.keras.layers.Dense(128, "relu"), tf.keras.layers.Dense(10)
    optimizer = tf.keras.optimizers.Adam(0.003)

    @tf.function
    def step(sample: dict, neighbors: dict, weights: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            own, theirs = logits(hidden(sample["x"])), logits(hidden(neighbors["x"]))
            loss = tf.nn.sparse_softmax_cross_entropy_with_logits(sample["label"], own)
            # A neighbour should get the same output, in proportion to the edge's weight.
            distance = tf.reduce_mean(tf.square(theirs - own[:, None]), axis=2)
            loss = tf.reduce_mean(loss) + strength * tf.reduce_mean(weights * distance)
        variables = hidden.trainable_variables + logits.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))

    batches = nsl.read_packed(packed, FEATURES, NEIGHBORS, batch_size=25, shuffle=100, seed=seed)
    for batch in batches.repeat(100):
        step(*batch)
    return float(np.mean(np.argmax(logits(hidden(test)), axis=1) == test_labels))


with tempfile.TemporaryDirectory() as folder:
    everything = write(f"{folder}/all.tfrecord", np.arange(len(train)), labeled=False)
    config = GraphBuilderConfig("id", "x", similarity_threshold=0.5, max_neighbors=NEIGHBORS)
    graph = build_graph_from_config(everything, f"{folder}/graph", config)
    print(f"{graph.num_nodes:,} nodes, {graph.num_edges:,} edges")
    for seed in range(5):
        labeled = write(f"{folder}/labeled", fashion.few(labels, 10, seed), labeled=True)
        nsl.pack_nbrs(labeled, everything, graph, f"{folder}/packed-{seed}", max_nbrs=NEIGHBORS)
    for name, strength in (("without the graph", 0.0), ("with the graph", 1.0)):
        scores = [accuracy(f"{folder}/packed-{seed}", strength, seed) for seed in range(5)]
        print(f"{name}: {np.mean(scores):.1%} ({', '.join(f'{score:.1%}' for score in scores)})")
