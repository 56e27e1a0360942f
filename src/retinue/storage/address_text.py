"""Reads the text of a Postgres address into its parameters. Like libpq, it takes a URL or `name=value` pairs.

No message here quotes the text, since a password that was not escaped can end up in any part of it.
"""

import configparser
import os
import re
from pathlib import Path
from urllib.parse import unquote, unquote_plus

from retinue.types.errors import RetinueError

# JDBC and SQLAlchemy each add their own mark to the scheme.
_URL = re.compile(
    r"(?:jdbc:)?postgres(?:ql)?(?:\+\w+)?://"
    r"(?:(?P<login>[^/?]*)@)?(?P<hosts>[^/?]*)(?:/(?P<dbname>[^?]*))?(?:\?(?P<query>.*))?",
    re.DOTALL | re.IGNORECASE,
)
_HOST = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:\[\]]*))(?::(?P<port>[0-9]*))?")
_PAIR = re.compile(r"([a-z_]+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|(?!')((?:\\.|[^\s\\])*))(?:\s+|$)")
_ESCAPE_HINT = "In a URL's password, write / as %2F and ? as %3F."


class BadAddress(RetinueError):
    """The address of the database cannot be used."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"RETINUE_DATABASE_URL cannot be used: {problem}")


def read_parameters(text: str) -> dict[str, str]:
    """The parameters that an address gives, itself or through the service that it names. Empty ones are left out."""
    url = _URL.fullmatch(text)
    given = {name: value for name, value in (_from_url(url) if url else _from_pairs(text)).items() if value}
    if any("\0" in name + value for name, value in given.items()):
        raise BadAddress("it has a NUL character (%00).")
    return _from_service(given.pop("service")) | given if "service" in given else given


def _from_url(url: re.Match[str]) -> dict[str, str]:
    user, _, password = (url["login"] or "").partition(":")
    names, ports = [], []
    for part in url["hosts"].split(","):
        if not (host := _HOST.fullmatch(part)):
            raise BadAddress(f"a host in it is not like name, name:5432 or [::1]:5432. {_ESCAPE_HINT}")
        names.append(host["ipv6"] or host["name"])
        ports.append(host["port"] or "")
    parts = {"user": user, "password": password, "dbname": url["dbname"] or "", "host": ",".join(names)}
    given = {name: unquote(value) for name, value in parts.items()} | {"port": ",".join(ports) if any(ports) else ""}
    for pair in filter(None, (url["query"] or "").split("&")):
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise BadAddress(f"a parameter after the ? is not like name=value. {_ESCAPE_HINT}")
        given[unquote(name)] = unquote_plus(value)
    return given


def _from_pairs(text: str) -> dict[str, str]:
    given, position = {}, 0
    while position < len(text):
        if not (pair := _PAIR.match(text, position)):
            raise BadAddress(
                "it is neither a URL, like postgresql://user:password@host/database, "
                "nor pairs, like host=name user=me password='a secret' dbname=database."
            )
        given[pair[1]], position = re.sub(r"\\(.)", r"\1", pair[2] or pair[3] or ""), pair.end()
    return given


def _from_service(name: str) -> dict[str, str]:
    path = Path(os.environ.get("PGSERVICEFILE") or os.path.expanduser("~/.pg_service.conf"))
    services = configparser.ConfigParser(interpolation=None, delimiters="=", strict=False)
    try:
        services.read(path, encoding="utf-8-sig")
    except (configparser.Error, UnicodeError):
        raise BadAddress(f"{path} is not a file of [service] headings and name=value lines.") from None
    if not services.has_section(name):
        raise BadAddress(f"{path} has no service {name!r}. PGSERVICEFILE names another file.")
    return {key: value for key, value in services[name].items() if value}
