"""The manual's examples run, its links lead somewhere, and its reference agrees with the code."""

import dataclasses
import inspect
import io
import json
import re
import shlex
from contextlib import redirect_stdout, suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import graphbuild
from graphbuild.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDE = [
    "guide",
    "neighbors",
    "dedup",
    "matching",
    "kept-index",
    "updates",
    "exports",
    "nsl",
    "scale",
    "inputs",
]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# An example that names one of these needs a server, a cluster or a heavy library.
NOT_RUN = re.compile(r"://|--scheduler|\b(torch|tf)\.")
OPTION = re.compile(r"--[a-z][a-z-]*")
CHOICES = re.compile(r"(--[a-z-]+) ([a-z]+(?:\|[a-z]+)+)")


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return FENCED.sub("", read(page))


def anchor(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def sections(page):
    """The text below each heading, by the heading's anchor."""
    pieces = re.split(r"^#+ (.*)\n", prose(page), flags=re.MULTILINE)
    return dict(zip(map(anchor, pieces[1::2]), pieces[2::2], strict=True))


def test_the_manual_has_at_most_20000_words():
    words = {page.name: len(read(page).split()) for page in PAGES}
    assert sum(words.values()) <= 20_000, words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_leads_to_a_file_and_a_heading(page):
    def exists(link):
        name, _, heading = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not heading or heading in sections(target))

    links = re.findall(r"\]\(([^)\s]+)\)", prose(page))
    assert [link for link in links if "://" not in link and not exists(link)] == []


def test_the_readme_links_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in read(PAGES[0])] == []


# The examples.


def field(number, payload):
    """A protocol buffer's field of bytes, for a payload of under 16 KiB."""
    size = len(payload)
    length = [size] if size < 128 else [size & 127 | 128, size >> 7]
    return bytes([number << 3 | 2, *length]) + payload


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8 & 0xFFFFFFFF).to_bytes(4, "little")


def write_tfrecord(path, ids, vectors):
    with open(path, "wb") as file:
        for name, vector in zip(ids, vectors, strict=True):
            features = {
                b"id": field(1, field(1, name.encode())),
                b"embedding": field(2, field(1, vector.tobytes())),
            }
            entries = (field(1, field(1, key) + field(2, value)) for key, value in features.items())
            example = field(1, b"".join(entries))
            length = len(example).to_bytes(8, "little")
            file.write(length + masked_crc(length) + example + masked_crc(example))


@pytest.fixture
def variables(tmp_path, monkeypatch):
    """Changes to a folder with the files that the examples name, and returns their variables."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(10, 16))[np.arange(60) % 10] + rng.normal(0, 0.3, (60, 16))
    vectors = vectors.astype(np.float32)
    ids, names = ([f"{word}-{row}" for row in range(60)] for word in ("doc", "name"))
    table = pa.table({"id": ids, "embedding": list(vectors), "text": names, "quality": range(60)})
    table = table.append_column("tenant", [[0, 1] * 30]).append_column("label", [[0, 1, 2] * 20])

    for name, rows in {"docs": table, "train": table[:40], "test": table[40:]}.items():
        pq.write_table(rows, f"{name}.parquet")
    Path("shards").mkdir()
    write_tfrecord("shards/part.tfrecord", ids, vectors)
    write_tfrecord("labeled.tfr", ids[:20], vectors[:20])
    write_tfrecord("unlabeled.tfr", ids[20:], vectors[20:])
    np.save("vectors.npy", vectors)
    vectors.astype(np.float16).tofile("vectors.bin")
    Path("names.txt").write_text("\n".join(names))
    pa.csv.write_csv(pa.table({f"emb_{n}": vectors[:, n] for n in range(16)}), "table.csv")
    hits = ({"_id": ids[row], "_source": {"vec": vectors[row].tolist()}} for row in range(60))
    Path("hits.jsonl").write_text("\n".join(map(json.dumps, hits)))
    return {"graphbuild": graphbuild, "np": np, "vectors": vectors, "names": names}


def output_of(line):
    """What a command line prints, given without the program's name."""
    with redirect_stdout(io.StringIO()) as output, suppress(SystemExit):
        assert main(shlex.split(line, comments=True)) == 0, line
    return output.getvalue()


def run_examples(page, variables):
    """Runs a page's commands and Python in order, and returns what the Python printed."""
    printed = io.StringIO()
    for language, code in FENCED.findall(read(page)):
        if NOT_RUN.search(code):
            continue
        if language == "python":
            with redirect_stdout(printed):
                exec(code, variables)
        for line in code.splitlines() if language == "sh" else ():
            if line.startswith("graphbuild "):
                assert output_of(line.removeprefix("graphbuild ")), line
            elif line.startswith("python -m graphbuild.nsl "):
                assert import_module("graphbuild.nsl.__main__").main(shlex.split(line)[3:]) == 0
    return printed.getvalue()


def test_the_readme_examples_run_and_print_what_it_says(variables):
    pytest.importorskip("pandas")
    assert run_examples(PAGES[0], variables) == dict(FENCED.findall(read(PAGES[0])))["text"]


@pytest.mark.parametrize("name", GUIDE)
def test_the_examples_of_the_guide_run(variables, name):
    page = ROOT / "docs" / f"{name}.md"
    if "from sklearn" in read(page):
        pytest.importorskip("sklearn")
    run_examples(
        page, variables | {"df": pytest.importorskip("pandas").read_parquet("docs.parquet")}
    )


# The reference.

REFERENCE = {
    name: text.replace("\\|", "|") for name, text in sections(ROOT / "docs/reference.md").items()
}
COMMANDS = {
    name: REFERENCE[anchor(heading)]
    for heading, name in re.findall(
        r"^### (`graphbuild ([a-z-]+).*)", read(ROOT / "docs/reference.md"), re.MULTILINE
    )
}


def documented_options(command):
    """The paragraph that lists a command's options, with the options of the tables it links to."""
    text = COMMANDS[command].partition("Options:")[2]
    if same := re.search(r"those of `(\w+)`", text):
        return documented_options(same[1])
    tables = "".join(REFERENCE[name] for name in re.findall(r"\]\(#([\w-]+)\)", text))
    return text + " ".join(re.findall(r"^\| (`--.*?`) \|", tables, re.MULTILINE))


def options_in_help(command):
    """Each option's spellings and values, and its description, from `--help`."""
    entries = re.findall(
        r"^ {1,6}(-.*(?:\n {7,}.*)*)", output_of(f"{command} --help"), re.MULTILINE
    )
    return {re.split(r"\s{2,}", entry)[0]: " ".join(entry.split()) for entry in entries}


def test_the_reference_has_every_command():
    listed = re.search(r"commands:\n(.*?)(\n\n|\Z)", output_of("--help"), re.DOTALL | re.IGNORECASE)
    assert set(COMMANDS) == set(re.findall(r"^ {1,6}([a-z-]+)", listed[1], re.MULTILINE))


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_the_options_choices_and_defaults_of_help(command):
    documented, options = documented_options(command), options_in_help(command)
    spellings = " ".join(options)
    assert {*OPTION.findall(documented), "--help", "--json", "--quiet"} == {
        *OPTION.findall(spellings)
    }

    # An option that the command only names has the choices of its row among the settings.
    settings = "".join(re.findall(r"^\| `--.*\n", "".join(REFERENCE.values()), re.MULTILINE))
    choices = dict(CHOICES.findall(settings + documented))
    assert dict(CHOICES.findall(spellings)).items() <= choices.items()

    for spelling, description in options.items():
        if default := re.search(r"default: (\d+|\w+\.\w+)", description):
            option, value = OPTION.search(spelling)[0], re.escape(default[1])
            in_list = re.search(rf"`{option}[^`]*` \({value}\)", documented)
            in_table = re.search(rf"`{option}[^`]*` \| `\w+={value}(\.0)?`", settings)
            assert in_list or in_table, option


def test_the_reference_has_every_field_of_the_config_with_its_default():
    rows = re.findall(r"^\| `--.*?` \| `(\w+)=(.*?)` \|", "".join(REFERENCE.values()), re.MULTILINE)
    fields = dataclasses.fields(graphbuild.GraphBuilderConfig)
    assert dict(rows) == {item.name: repr(item.default).replace("'", '"') for item in fields}


def signature(name, function):
    """As the reference writes it: with defaults, and without types or `self`."""
    parameters = inspect.signature(function).parameters.values()
    plain = [item.replace(annotation=item.empty) for item in parameters if item.name != "self"]
    text = str(inspect.Signature(plain)).replace("'", '"')
    if dataclasses.is_dataclass(function):  # Its keywords are in the tables of settings.
        text = text.partition("*")[0] + "...)"
    return f"`{name}{text}`"


@pytest.mark.parametrize(
    ("module", "heading"), [("", "python"), (".nsl", "nsl"), (".sklearn", "scikit-learn")]
)
def test_the_reference_has_every_public_name_and_signature(module, heading):
    if module == ".sklearn":
        pytest.importorskip("sklearn")
    module = import_module("graphbuild" + module)
    # Users receive these, or find them under `graphbuild` itself, and so need only their names.
    named = {"Graph", "KeptIndex", "Forecast", "GraphBuildError", "InputError"}
    named |= {"GraphBuilderConfig"} if module is not graphbuild else set()
    wanted = {
        f"`{name}`" if name in named else signature(name, getattr(module, name))
        for name in module.__all__
    }
    assert [text for text in wanted if text not in REFERENCE[heading]] == []
    assert set(re.findall(r"`\w+\([^`]+\)`", REFERENCE[heading])) <= wanted


@pytest.mark.parametrize("heading", ["graph", "keptindex"])
def test_the_reference_has_every_method_and_attribute(heading):
    index = graphbuild.build_index(np.eye(3), progress=False)
    made = graphbuild.build(index, threshold=0.5, progress=False) if heading == "graph" else index
    members = {name: getattr(made, name) for name in dir(made) if not name.startswith("_")}
    wanted = {
        signature(name, member) if callable(member) else f"`{name}`"
        for name, member in members.items()
    }
    assert [text for text in wanted if text not in REFERENCE[heading]] == []
    assert set(re.findall(r"`\w+\([^`]*\)`", REFERENCE[heading])) <= wanted


def test_json_has_the_keys_that_the_reference_lists(variables):
    lines = [
        "build docs.parquet --threshold 0.8 -o graph",
        "plan docs.parquet --threshold 0.8",
        "index train.parquet -o corpus",
        "add corpus test.parquet",
        "dedup docs.parquet --against corpus --threshold 0.9 --add",
        "pairs graph --inputs docs.parquet --show text",
        "verify graph --inputs docs.parquet",
        "groups graph -o groups.parquet",
        "doctor",
    ]
    for line in lines:
        row = re.search(rf"^\| `{line.split()[0]}`.*?\|(.*)", REFERENCE["scripts"], re.MULTILINE)
        printed = output_of(f"{line} --json")
        assert [key for key in re.findall(r"`(\w+)`", row[1]) if f'"{key}":' not in printed] == []
