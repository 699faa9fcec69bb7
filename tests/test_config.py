import dataclasses
import json
from types import SimpleNamespace

import numpy as np
import pytest

from graphbuild import GraphBuilderConfig, InputError
from graphbuild.checks import checked
from graphbuild.config import Settings
from graphbuild.sources.records.options import ReadOptions

NSL_DEFAULTS = {
    "id_feature_name": "id",
    "embedding_feature_name": "embedding",
    "similarity_threshold": 0.8,
    "lsh_splits": 0,
    "lsh_rounds": 1,
    "random_seed": None,
}


def test_no_config_means_nsls_defaults():
    found = dataclasses.asdict(settings := checked(None))
    found["id_feature_name"], found["embedding_feature_name"] = ReadOptions.of(settings).features
    assert found.items() >= NSL_DEFAULTS.items()


def test_the_callers_config_is_left_alone_and_a_second_check_changes_nothing():
    mine = GraphBuilderConfig(memory="4GiB", min_neighbors=0)
    result = checked(mine)
    assert (result.memory, result.min_neighbors) == (4 * 2**30, None)
    assert mine == GraphBuilderConfig(memory="4GiB", min_neighbors=0)
    assert checked(result) == result


def test_nsls_own_config_is_taken():
    theirs = {**NSL_DEFAULTS, "lsh_splits": 128, "lsh_rounds": 3, "random_seed": 7}
    assert checked(SimpleNamespace(**theirs)) == Settings(**theirs)


def test_a_protocol_buffer_keeps_its_unset_seed_and_the_threshold_as_typed():
    pytest.importorskip("google.protobuf")
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="config.proto")
    message = file.message_type.add(name="Config")
    for number, (name, default) in enumerate(NSL_DEFAULTS.items(), 1):
        kind = {str: kinds.TYPE_STRING, float: kinds.TYPE_FLOAT}.get(type(default))
        field = message.field.add(name=name, number=number, type=kind or kinds.TYPE_INT64)
        if default is not None:
            field.default_value = str(default)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    proto = message_factory.GetMessageClass(pool.FindMessageTypeByName("Config"))

    assert proto().similarity_threshold != 0.8
    assert checked(proto()) == Settings("id", "embedding", 0.8)
    assert checked(proto(random_seed=0)).random_seed == 0


def test_numpy_scalars_become_plain_numbers():
    config = GraphBuilderConfig(
        similarity_threshold=np.float32(0.5),
        lsh_splits=np.int64(256),
        random_seed=np.uint32(2**32 - 1),
        center=np.True_,
        memory=np.float64(2e9),
    )
    plain = json.loads(json.dumps(dataclasses.asdict(checked(config))))
    assert (plain["lsh_splits"], plain["center"], plain["memory"]) == (256, True, 2 * 10**9)


@pytest.mark.parametrize(
    "settings",
    [
        {"similarity_threshold": -1},
        {"similarity_threshold": 1},
        {"lsh_splits": 0, "lsh_rounds": 0},
        {"lsh_splits": 8, "method": "lsh"},
        {"method": "lsh", "recall": 0.9},
        {"method": "exact", "recall": 0.9},
        {"min_neighbors": 3, "max_neighbors": 3, "similarity_threshold": 0.5},
        {"device": "cuda:1"},
        {"scheduler": "local", "workers": 2},
        {"scheduler": "tcp://127.0.0.1:8786"},
        {"on_bad_record": "skip_missing_embedding"},
    ],
    ids=str,
)
def test_settings_at_the_edge_of_the_rules_are_taken(settings):
    result = checked(GraphBuilderConfig(**settings))
    assert all(getattr(result, k) == v for k, v in settings.items() if k != "lsh_rounds")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"similarity_threshold": 95}, r"--threshold.* -1 to 1\. Did you mean 0\.95\?"),
        ({"similarity_threshold": float("nan")}, "is nan"),
        ({"similarity_threshold": "0.9"}, "is '0.9'"),
        ({"similarity_threshold": True}, "is True"),
        ({"recall": 99}, r"Did you mean 0\.99\?"),
        ({"recall": 0}, "above 0"),
        ({"memory": "4"}, r"Did you mean 4GB\?"),
        ({"memory": 4096}, r"Did you mean 4096MB\?"),
        ({"memory": "lots"}, "such as 4GB"),
        ({"memory": 0}, "such as 4GB"),
        ({"memory": float("inf")}, "such as 4GB"),
        ({"lsh_splits": -1}, "from 0 to 1,024"),
        ({"lsh_splits": 1025}, "from 0 to 1,024"),
        ({"lsh_splits": 2.5}, "whole number"),
        ({"lsh_splits": 8, "lsh_rounds": 0}, "lsh_rounds"),
        ({"lsh_splits": 8, "recall": 0.9}, "one of the two"),
        ({"lsh_splits": 8, "method": "exact"}, "always means LSH"),
        ({"method": "lsh"}, "--recall"),
        ({"method": "LSH"}, r"Did you mean lsh\?"),
        ({"random_seed": -1}, "4,294,967,295"),
        ({"random_seed": 2**32}, "4,294,967,295"),
        ({"min_neighbors": 5, "max_neighbors": 3}, "more than max_neighbors"),
        ({"max_neighbors": 0}, "1 or more"),
        ({"device": "gpu"}, r"Did you mean cuda\?"),
        ({"device": "cuda:x"}, "cuda:N"),
        ({"threads": 0}, "--threads"),
        ({"workers": 2}, "needs scheduler"),
        ({"scheduler": "locl"}, r"Did you mean local\?"),
        ({"on_duplicate_id": "skip"}, "error, first or last"),
        ({"on_bad_record": "ignore"}, "error or skip"),
        ({"id_feature_name": ""}, "--id-feature"),
        ({"id_feature_name": "embedding"}, "two different features"),
        ({"overwrite": "false"}, "True or False"),
        ({"against": []}, "is empty"),
        ({"scratch": 3}, "path of a folder"),
    ],
    ids=str,
)
def test_a_wrong_setting_is_refused_with_its_remedy(settings, message):
    with pytest.raises(InputError, match=message):
        checked(GraphBuilderConfig(**settings))


def test_a_misspelt_attribute_is_not_silently_ignored():
    config = GraphBuilderConfig()
    config.similarity_treshold = 0.9
    with pytest.raises(InputError, match="Did you mean similarity_threshold"):
        checked(config)


@pytest.mark.parametrize("config", [0.9, {"similarity_threshold": 0.9}, GraphBuilderConfig])
def test_something_that_is_no_config_is_refused(config):
    with pytest.raises(InputError, match="Pass a config"):
        checked(config)
