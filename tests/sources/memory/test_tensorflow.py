"""TensorFlow's writer, reader and protocol buffers are the oracle."""

import collections

import numpy as np
import pytest

from graphbuild.native import _io
from graphbuild.sources.formats.example_writer import write_examples
from graphbuild.sources.records.faults import Fault
from tests.sources import make_cases as wire
from tests.sources.staging import names, normal, refusal, staged
from tests.sources.test_cases import lay_out
from tests.sources.writers import tfrecord

tf = pytest.importorskip("tensorflow")
ROWS, IDS = normal(300, 7), names(300)
SPEC = {"id": tf.io.FixedLenFeature([], tf.string), "embedding": tf.io.VarLenFeature(tf.float32)}


def example(name, vector):
    record = tf.train.Example()
    features = record.features.feature
    features["id"].bytes_list.value.append(name.encode())
    features["label"].int64_list.value.extend(range(len(name)))
    if isinstance(vector, bytes):
        features["embedding"].bytes_list.value.append(vector)
    else:
        features["embedding"].float_list.value.extend(vector)
    return record.SerializeToString()


def save(path, records, codec=""):
    with tf.io.TFRecordWriter(str(path), codec) as writer:
        for record in records:
            writer.write(record)
    return path


def read_by_tensorflow(paths, codec=""):
    (records,) = tf.data.TFRecordDataset(list(map(str, paths)), codec).batch(10**6)
    parsed = tf.io.parse_example(records, SPEC)
    ids = [name.decode() for name in parsed["id"].numpy()]
    return ids, tf.sparse.to_dense(parsed["embedding"]).numpy()


@pytest.mark.parametrize("codec", ["", "GZIP", "ZLIB"])
def test_shards_that_tensorflow_wrote_are_read_as_it_reads_them(codec, tmp_path):
    rows = np.random.default_rng(0).integers(0, 2**32, (900, 400), np.uint32).view(np.float32)
    rows[~np.isfinite(rows)] = -0.0
    records = list(map(example, names(900), rows))
    parts = [records[:1], [], records[1:]]
    paths = [save(tmp_path / f"{index}", part, codec) for index, part in enumerate(parts)]
    result, (ids, expected) = staged(tmp_path), read_by_tensorflow(paths, codec)
    assert result.ids == ids
    assert result.rows.tobytes() == expected.tobytes()


def test_tensorflow_reads_the_shards_that_we_write(tmp_path):
    write_examples(tmp_path / "data", IDS, ROWS)
    ids, rows = read_by_tensorflow([tmp_path / "data"])
    assert (ids, rows.tobytes()) == (IDS, ROWS.tobytes())


@pytest.mark.parametrize("name", ["cut_in_record", "bad_data_crc", "bad_length_crc"])
def test_tensorflow_refuses_the_damage_that_we_refuse(name, tmp_path):
    paths, _ = lay_out(name, tmp_path)
    with pytest.raises(tf.errors.DataLossError):
        read_by_tensorflow(paths)
    assert refusal(paths).startswith(paths[1])


@pytest.mark.parametrize(
    "dtype",
    "float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64".split(),  # noqa: SIM905
)
@pytest.mark.parametrize("shape", [(4,), (1, 4)])
def test_a_serialized_tensor_is_read_in_its_own_type(dtype, shape, tmp_path):
    kind = tf.as_dtype(dtype)
    values = [kind.min, kind.max, 3, 2.0**-20 if kind.is_floating else 0]
    tensor = tf.constant(np.array(values, kind.as_numpy_dtype).reshape(shape))
    path = save(tmp_path / "data", [example("a", tf.io.serialize_tensor(tensor).numpy())])
    assert staged(path).rows.tolist() == [tensor.numpy().astype(np.float64).ravel().tolist()]


def test_a_serialized_matrix_or_string_is_refused(tmp_path):
    for tensor, cause in ((tf.ones((2, 3)), "a matrix"), (tf.constant(["1"]), "numeric type")):
        record = example("a", tf.io.serialize_tensor(tensor).numpy())
        assert cause in refusal(save(tmp_path / "data", [record]))


def test_a_mutated_example_that_protobuf_can_parse_gives_its_values():
    from google.protobuf.message import DecodeError

    rng, compared = np.random.default_rng(0), 0
    seeds = [files for meta, files in wire.encodings() if "tensor" not in meta["name"]]
    seeds = [next(iter(files.values())) for files in seeds]
    seeds = [data[12 : 12 + int.from_bytes(data[:8], "little")] for data in seeds]
    for _ in range(20_000):
        data = bytearray(
            b"".join(seeds[i] for i in rng.integers(len(seeds), size=rng.integers(1, 3)))
        )
        for at in rng.integers(len(data), size=rng.integers(3)):
            data[at] = rng.choice([rng.integers(256), data[at] ^ 1 << rng.integers(8)])
        try:
            record = tf.train.Example.FromString(bytes(data))
        except DecodeError:
            continue
        known = record.SerializeToString(deterministic=True)
        record.features.DiscardUnknownFields()
        if known != record.SerializeToString(deterministic=True):
            continue  # Protobuf's own parsers disagree on a map entry with unknown fields.
        name, vector = (record.features.feature[key] for key in ("id", "embedding"))
        ids = [*name.bytes_list.value, *name.int64_list.value]
        values = [*vector.float_list.value, *map(float, vector.int64_list.value)]
        offsets = np.array([0, len(data)])
        ((numbers, text, found, _, faults, _),) = _io.Decoder("id", "embedding", 0, 1, False).parse(
            offsets, data
        )
        if len(ids) == 1 and values:
            assert faults.tolist() == [0], (bytes(data), Fault(faults[0]))
            assert [numbers[0] if text is None else text.tobytes()] == ids
            assert np.array_equal(found, values, equal_nan=True)
            compared += 1
        else:
            assert faults[0] or not len(found), bytes(data)
    assert compared > 5000


Pair = collections.namedtuple("Pair", ["embedding", "id"])
DATASETS = {
    "records": lambda data, pairs: data,
    "batched records": lambda data, pairs: data.batch(32),
    "parsed": lambda data, pairs: data.map(lambda x: tf.io.parse_example(x, SPEC)),
    "parsed batches": lambda data, pairs: data.batch(32).map(
        lambda x: tf.io.parse_example(x, SPEC)
    ),
    "pairs": lambda data, pairs: pairs,
    "batched pairs": lambda data, pairs: pairs.batch(64),
    "named pairs": lambda data, pairs: pairs.map(lambda name, row: Pair(row, name)),
    "ids in lists": lambda data, pairs: pairs.map(lambda name, row: (name[None], row)),
    "unknown shapes": lambda data, pairs: tf.data.Dataset.from_generator(
        lambda: zip(IDS, ROWS, strict=True),
        output_signature=(tf.TensorSpec(None, tf.string), tf.TensorSpec(None, tf.float32)),
    ),
}


@pytest.mark.parametrize("form", DATASETS)
def test_a_dataset_is_read_in_each_form_that_people_give_it(form, tmp_path):
    data = tf.data.TFRecordDataset(str(tfrecord(tmp_path / "data", IDS, ROWS)))
    result = staged(DATASETS[form](data, tf.data.Dataset.from_tensor_slices((IDS, ROWS))))
    assert result.ids == IDS
    assert np.array_equal(result.rows, ROWS)


def test_a_generator_that_runs_only_once_loses_no_row():
    once = iter(ROWS)
    spec = tf.TensorSpec([None], tf.float32)
    dataset = tf.data.Dataset.from_generator(lambda: once, output_signature=spec)
    result = staged(dataset, on_bad_record="skip")
    assert result.ids == list(range(300))
    assert np.array_equal(result.rows, ROWS)


def test_a_dataset_that_cannot_be_used_is_refused_with_the_reason(tmp_path):
    slices = tf.data.Dataset.from_tensor_slices
    assert "never ends" in refusal(slices(ROWS).repeat())
    assert "Try --embedding-feature vec" in refusal(slices({"id": IDS, "vec": ROWS}))
    assert "its elements are" in refusal(slices((IDS, ROWS, IDS)))
    assert "IDs are of type" in refusal(slices((ROWS[:, 0], ROWS)))
    assert "TensorFlow failed" in refusal(tf.data.TFRecordDataset(str(tmp_path / "absent")))
    assert "real numbers" in refusal(slices((IDS, ROWS.astype(str))))
    assert "Reshape" in refusal(slices(ROWS[:, 0]))
