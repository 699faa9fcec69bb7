import codecs
import gzip

import pytest

from graphbuild import InputError
from graphbuild.export.tsv_reader import read_chunks
from graphbuild.native import _export
from graphbuild.nsl import add_edge, read_tsv_graph

CLEAN = "é\tb c\t0.5\nb c\té\t0.25\n7\t8\t1\n"
GRAPH = {"é": {"b c": 0.5}, "b c": {"é": 0.25}, "7": {"8": 1.0}}
SAVED = {
    "clean": CLEAN.encode(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "no last newline": CLEAN[:-1].encode(),
    "blank lines": ("\n" + CLEAN.replace("\n", "\n\n \n\t\t\n")).encode(),
    "header": f"source\ttarget\tweight\n{CLEAN}".encode(),
    "header after BOM and a blank line": f"\nSrc ID\tDst ID\n{CLEAN}".encode("utf-8-sig"),
    "header of own names": f"user\tfilm\tSimilarity\n{CLEAN}".encode(),
    "quoted header": f'"from"\t"to"\t"weight"\n{CLEAN}'.encode(),
    "comment header": f"# src\tdst\tw\n{CLEAN}".encode(),
    "UTF-16 LE": codecs.BOM_UTF16_LE + CLEAN.replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "UTF-32": CLEAN.encode("utf-32"),
    "UTF-16 BE": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "trailing tabs": CLEAN.replace("\n", "\t\t\n").encode(),
    "other spellings": "é\tb c\t 5E-01 \nb c\té\t+.25\n7\t8\n".encode(),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
}


def read_in_small_chunks(path):
    graph = {}
    for edges in read_chunks(path, _export.parse_edges, characters=30):
        for edge in edges:
            add_edge(graph, edge)
    return graph


@pytest.fixture(params=[read_tsv_graph, read_in_small_chunks])
def read(tmp_path, request):
    def read(data):
        (tmp_path / "graph.tsv").write_bytes(data)
        return request.param(tmp_path / "graph.tsv")

    return read


@pytest.mark.parametrize("form", SAVED)
def test_a_file_that_a_person_saved_reads_like_a_clean_one(read, form):
    assert read(SAVED[form]) == GRAPH


@pytest.mark.parametrize("line", ["Total\t\t4.5", "\tb\t1", "a\tb\t"])
def test_an_empty_field_is_refused(read, line):
    with pytest.raises(InputError, match=r"line 4: .* has an empty field"):
        read(f"{CLEAN}{line}\n".encode())


@pytest.mark.parametrize(
    ("text", "graph"),
    [
        ('"a"\t"b ""c"""\t0.5\n', {"a": {'b "c"': 0.5}}),  # As R writes it.
        ('a\t"5"" disk"\t0.5\n', {"a": {'5" disk': 0.5}}),  # As a spreadsheet does.
        ('"Heroes" (live)\t b\t0.5\n', {'"Heroes" (live)': {" b": 0.5}}),  # As NSL does.
    ],
)
def test_quoting_is_undone_and_other_ids_are_as_written(read, text, graph):
    assert read(text.encode()) == graph


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (b"a,b,0.5", "no tab in 'a,b,0.5'"),
        (b"a\tb\t0,5", "decimal comma"),
        (b'"a"\t"b"\t"0.5"', "in quotes"),
        (b"a\tb\tn/a", "'n/a' is not a number"),
        (b"a\tb\tnan", "'nan' is not a number"),
        (b"a\tb\t+-1", "is not a number"),
        (b"a\tb\t50%", "is not a number"),
        (b"src\tdst\tweight", "'weight' is not a number"),
        ("é\tb\t1".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(read, last, cause):
    with pytest.raises(InputError, match=f"graph.tsv, line 14: .*{cause}"):
        read(f"src\tdst\n{CLEAN * 4}".encode() + last)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN.encode("utf-16")[:-1], "broken UTF-16"),
        (SAVED["gzip"][:-9], "damaged gzip"),
        (f"target\tsource\tweight\n{CLEAN}".encode(), "line 1"),
        (f"a\tb\t0.5x\n{CLEAN}".encode(), "line 1"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(read, data, message):
    with pytest.raises(InputError, match=message):
        read(data)


def test_a_first_edge_is_not_taken_for_a_header(read):
    assert read(b"source\ttarget\t0.5\n") == {"source": {"target": 0.5}}
    assert read(b"cat\tdog\n") == {"cat": {"dog": 1.0}}
    assert read(b"") == {}
