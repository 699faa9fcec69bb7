"""Tells URLs from paths, and the secrets in a URL from the rest of it."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

Location = str | os.PathLike[str]

_SCHEME = re.compile(r"(?:[a-z][\w+.-]*::)*[a-z][\w+.-]+://", re.IGNORECASE)
# A password may hold a slash, as AWS's keys do. After "host:port/" an @ is part of the path,
# but a bucket has no port.
_LOGIN = re.compile(r"[^/]*@|[^/:@]+:(?!\d{1,5}/)[^@]*@")
_BUCKET_LOGIN = re.compile(r"[^/]*@|[^/:@]+:[^@]*@")
# Except on the web, a question mark that no "name=" follows is a glob's.
_QUERY = re.compile(r"\?[\w.%&-]+=.*", re.DOTALL)
_WEB_QUERY = re.compile(r"\?.*", re.DOTALL)
_URL_IN_TEXT = re.compile(
    r"\b([a-z][\w+.-]{1,30}://?)(\S+?)(?=[\"'.,:;)\]]*(?:\s|$))", re.IGNORECASE
)
_AZURE = ("abfs://", "abfss://", "az://")


class Url(NamedTuple):
    """The pieces of a URL, which join to give it back."""

    scheme: str  # "s3://"
    login: str  # "user:password@", or empty.
    place: str
    query: str  # "?signature=...", or empty.

    @classmethod
    def split(cls, url: str) -> "Url":
        match = _SCHEME.match(url)
        scheme = match[0] if match else ""
        rest = url[len(scheme) :]
        queries = _WEB_QUERY if scheme.lower().startswith("http") else _QUERY
        logins = _BUCKET_LOGIN if scheme.lower().startswith("s3") else _LOGIN
        query = match[0] if (match := queries.search(rest)) else ""
        rest = rest.removesuffix(query)
        login = match[0] if (match := logins.match(rest)) else ""
        if scheme in _AZURE and ":" not in login:
            login = ""  # container@account
        return cls(scheme, login, rest[len(login) :], query)


def is_url(path: object) -> bool:
    return isinstance(path, str) and bool(_SCHEME.match(path)) and not path.startswith("file://")


def local_path(path: Location) -> Path:
    return Path(os.path.expanduser(os.fspath(path).removeprefix("file://")))


def real_place(path: Location) -> str:
    """One spelling of a path or a URL, by which two can be compared."""
    return redact(path).rstrip("/") if is_url(path) else os.path.realpath(local_path(path))


def real_places(paths: Iterable[Location]) -> Iterator[str]:
    """`real_place` of many files. Each folder is resolved once."""
    real_folder = cache(real_place)
    for path in map(str, paths):
        folder, name = os.path.split(path)
        plain = os.path.isabs(folder) and name.strip(".") and not os.path.islink(path)
        yield os.path.join(real_folder(folder), name) if plain else real_place(path)


def redact(path: Location) -> str:
    """The path as it may be shown: a URL loses its login and its query."""
    if not is_url(path):
        return os.fspath(path)
    links = map(Url.split, str(path).split("::"))
    return "::".join(link.scheme + link.place for link in links)


def without_secrets(text: str) -> str:
    """A message, with each URL in it redacted. `Path` leaves a URL with one slash."""

    def redacted(url: re.Match[str]) -> str:
        return url[1] + redact(f"{url[1].rstrip('/')}//{url[2]}").partition("://")[2]

    return _URL_IN_TEXT.sub(redacted, text)


def scrub(text: str, url: str) -> str:
    """Another library's message, without any secret of `url`."""
    secrets = set()
    for link in map(Url.split, url.split("::")):
        login, query = link.login[:-1], link.query[1:]
        values = [pair.partition("=")[2] for pair in query.split("&")]
        pieces = [*re.split("[:/]", login), *values]
        for secret in (login, query, *(piece for piece in pieces if len(piece) > 3)):
            secrets |= {secret, unquote(secret), quote(unquote(secret), safe="")}
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text
