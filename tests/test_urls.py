import pytest

from graphbuild.storage import is_url, redact
from graphbuild.urls import scrub


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://bucket/a@b/part-?.parquet", "s3://bucket/a@b/part-?.parquet"),
        ("s3://KEY:HID/DEN+x@bucket/graph", "s3://bucket/graph"),
        ("s3://KEY:HID%2FDEN@bucket/graph", "s3://bucket/graph"),
        ("s3://KEY:12/HIDDEN@bucket/graph", "s3://bucket/graph"),
        ("s3://KEY:HID@DEN@bucket/graph", "s3://bucket/graph"),
        ("https://HIDDEN@host.invalid/x", "https://host.invalid/x"),
        ("https://host.invalid:8443/a@b", "https://host.invalid:8443/a@b"),
        ("https://host.invalid/x?X-Amz-Signature=HIDDEN&b=c", "https://host.invalid/x"),
        ("https://host.invalid/x?flag&token=HIDDEN", "https://host.invalid/x"),
        ("abfs://box@account.invalid/g?sv=1&sig=HIDDEN", "abfs://box@account.invalid/g"),
        ("zip://a.npy::s3://KEY:HIDDEN@bucket/z.zip", "zip://a.npy::s3://bucket/z.zip"),
        ("folder/user:name@x?a=b", "folder/user:name@x?a=b"),
    ],
)
def test_a_url_is_shown_without_its_secrets(url, shown):
    assert redact(url) == shown
    assert "HID" not in scrub(f"cannot reach {url!r}", url)


def test_a_secret_is_scrubbed_however_a_library_spells_it():
    text = scrub("denied: a/b+cdef, a%2Fb%2Bcdef", "s3://KEY1:a%2Fb+cdef@bucket/x")
    assert text == "denied: ***, ***"


def test_only_a_scheme_makes_a_url():
    assert is_url("s3://b/k")
    assert not any(map(is_url, ["file:///a", "a/s3://b", "C://a", "s3:/b", None]))
