import pytest

from graphbuild.units import human_bytes, human_count, human_seconds, parse_bytes


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("4GB", 4 * 10**9),
        ("4GiB", 4 * 2**30),
        (" 4 gb ", 4 * 10**9),
        ("4G", 4 * 10**9),
        ("512Mi", 512 * 2**20),
        ("1.5GB", 15 * 10**8),
        (".5TB", 5 * 10**11),
        ("2e9", 2 * 10**9),
        ("1000000000", 10**9),
        *((text, None) for text in ("", "GB", "-4GB", "4XB", "1,5GB", "nan", "4iB", "9" * 400)),
    ],
)
def test_a_size_is_decimal_unless_it_has_an_i(text, size):
    assert parse_bytes(text) == size


@pytest.mark.parametrize(
    ("show", "value", "text"),
    [
        (human_bytes, 0, "0 B"),
        (human_bytes, 999, "999 B"),
        (human_bytes, 999_999, "1 MB"),
        (human_bytes, 2**32, "4.29 GB"),
        (human_bytes, 5e21, "5,000 EB"),
        (human_count, 12_345, "12,345"),
        (human_count, 999_999.9, "1 million"),
        (human_count, 1.1e9, "1.1 billion"),
        (human_seconds, 0.25, "0.25 s"),
        (human_seconds, 9.99, "10 s"),
        (human_seconds, 119.9, "2 min 0 s"),
        (human_seconds, 3599.9, "1 h 0 min"),
        (human_seconds, 76 * 3600, "3 d 4 h"),
    ],
)
def test_rounding_carries_into_the_next_unit(show, value, text):
    assert show(value) == text
