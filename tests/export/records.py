"""Examples as `{name: serialized Feature}`, written and read without the code under test."""

import struct

from tests.sources.make_cases import example, floats, frame, ints, text


def features(name, number=0):
    return {"id": text(name), "words": ints([number, -1]), "x": floats([number, 0.5])}


def write(path, examples):
    path.write_bytes(frame(example(**each) for each in examples))
    return path


def read(path):
    data, at, examples = path.read_bytes(), 0, []
    while at < len(data):
        (size,) = struct.unpack_from("<Q", data, at)
        (entries,) = _fields(data[at + 12 : at + 12 + size])
        pairs = [_fields(entry) for entry in _fields(entries)]
        examples.append({name.decode(): value for name, value in pairs})
        assert len(examples[-1]) == len(pairs), "a feature occurs twice"
        at += size + 16
    return examples


def _fields(data):
    """Every field here has a one-byte tag and a length."""
    at, bodies = 0, []
    while at < len(data):
        size = shift = 0
        while True:
            at += 1
            size, shift = size | (data[at] & 127) << shift, shift + 7
            if data[at] < 128:
                break
        bodies.append(data[at + 1 : at + 1 + size])
        at += 1 + size
    return bodies


def packed(seeds, others, lines, limit=None, both_ways=False):
    """What NSL's rules give for Examples by ID and `(source, target, weight)` lines."""
    known, best = others | seeds, {}
    for source, target, weight in lines:
        for pair in [(source, target), (target, source)][: 1 + both_ways]:
            best[pair] = max(weight, best.get(pair, weight))
    result = []
    for seed, own in seeds.items():
        links = [(w, to) for (source, to), w in best.items() if source == seed and to in known]
        links = sorted(links, reverse=True)[:limit]
        result.append(own | {"NL_num_nbrs": ints([len(links)])})
        for i, (weight, to) in enumerate(links):
            theirs = {"weight": floats([weight])} | known[to]
            result[-1] |= {f"NL_nbr_{i}_{name}": value for name, value in theirs.items()}
    return result
