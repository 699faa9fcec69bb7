"""Times one call of the Python API, from an array to an array, and prints the time as JSON.

python -m benchmarks.measure.call lists|two_sets|dedup ROWS.npy OUTPUT SETTINGS_AS_JSON
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

import graphbuild

T = TypeVar("T")


def timed(call: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def lists(rows: np.ndarray, **settings: Any) -> np.ndarray:
    return graphbuild.build(rows, **settings).to_knn()[0]


def two_sets(rows: np.ndarray, **settings: Any) -> np.ndarray:
    return lists(rows[::2], against=rows[1::2], **settings)


def dedup(rows: np.ndarray, **settings: Any) -> np.ndarray:
    return graphbuild.dedup(rows, **settings)["keep"].to_numpy()


def main(name: str, vectors: str, output: str, settings_as_json: str) -> None:
    call = {"lists": lists, "two_sets": two_sets, "dedup": dedup}[name]
    rows, settings = np.load(vectors), json.loads(settings_as_json)
    call(rows[:200], **settings)  # The imports are not timed, as the peers' are not.
    seconds, result = timed(lambda: call(rows, **settings))
    with open(output, "wb") as file:
        np.save(file, result)
    print(json.dumps({"call_seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
