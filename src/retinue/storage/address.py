"""What the parameters of a Postgres address mean. Each of libpq's is honoured here, passed to asyncpg, or refused.

Left to itself, asyncpg sends those that it does not know to the server as settings, and the server refuses them.
"""

import os
import re
import ssl
from dataclasses import dataclass, field
from urllib.parse import urlencode

from retinue.storage.address_text import BadAddress, read_parameters

CONNECT_SECONDS = 10
"""How long a host has to answer, unless `connect_timeout` says otherwise."""

_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")
_FOR_DRIVER = (
    *_FILES, "user", "password", "passfile", "dbname", "sslmode", "sslpassword", "sslnegotiation",
    "ssl_min_protocol_version", "ssl_max_protocol_version", "krbsrvname", "gsslib",
)  # fmt: skip
_TLS_REQUIRED = ("require", "verify-ca", "verify-full")
_TLS_VERSIONS = ("TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3")
_CHOICES = {
    "sslmode": ("disable", "allow", "prefer", *_TLS_REQUIRED),
    "sslnegotiation": ("postgres", "direct"),
    "ssl_min_protocol_version": _TLS_VERSIONS,
    "ssl_max_protocol_version": _TLS_VERSIONS,
    "channel_binding": ("disable", "prefer", "require"),
    "target_session_attrs": ("any", "read-write", "read-only", "primary", "standby", "prefer-standby"),
    "load_balance_hosts": ("disable", "random"),
}
_FIXED = {
    "client_encoding": ("UTF8", "utf8", "UTF-8", "utf-8", "auto"),
    "gssencmode": ("disable", "prefer"),
    "gssdelegation": ("0",),
    "sslcompression": ("0",),
    "sslsni": ("1",),
    "sslcertmode": ("allow",),
    "replication": ("0", "false", "off", "no"),
    "min_protocol_version": ("3.0",),
    "max_protocol_version": ("3.0", "3.2", "latest"),
}
"""asyncpg has no choice in these. The values are those that agree with what it does."""
_OTHER_LOGINS = "Log in with a password or a client certificate."
_REFUSED = {
    "sslcrldir": "Put the lists into one file, and give that as sslcrl.",
    "sslkeylogfile": "Remove it.",
    "requirepeer": "Remove it, and guard the socket with its folder's permissions.",
    "require_auth": "Remove it. With sslmode=verify-full, no other server is sent the password.",
    **dict.fromkeys(("scram_client_key", "scram_server_key"), _OTHER_LOGINS),
    **dict.fromkeys(("oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope"), _OTHER_LOGINS),
}
_FOR_OTHER_CLIENTS = ("pgbouncer", "supa", "schema", "connection_limit", "pool_timeout", "uselibpqcompat")
"""Hosting firms add these for Prisma, node-postgres and their own tools. They mean nothing here."""
_KEEPALIVES = ("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout")
"""These have no effect. Retinue watches its connections itself, which also works where a proxy answers keepalives."""
_VARIABLES = {
    "host": "PGHOST",
    "port": "PGPORT",
    "connect_timeout": "PGCONNECT_TIMEOUT",
    "target_session_attrs": "PGTARGETSESSIONATTRS",
}
_TLS_VARIABLES = {
    name: "PG" + name.upper().replace("_", "")
    for name in (*_FILES, "sslmode", "ssl_min_protocol_version", "ssl_max_protocol_version")
}
"""asyncpg reads the variables for the user, the password and the database itself."""

LIBPQ_PARAMETERS = frozenset((
    *_FOR_DRIVER, *_CHOICES, *_FIXED, *_REFUSED, *_KEEPALIVES, *_VARIABLES,
    "hostaddr", "service", "options", "application_name", "fallback_application_name",
))  # fmt: skip


@dataclass(frozen=True)
class DatabaseHost:
    """One of the servers that an address lists. asyncpg has defaults for what is None."""

    name: str | None
    port: int | None


@dataclass(frozen=True, kw_only=True)
class DatabaseAddress:
    """An address that has been checked, in the form that connecting needs."""

    hosts: list[DatabaseHost]
    driver_url: str = field(repr=False)
    """The parameters that asyncpg honours itself, the password among them."""
    tls: ssl.SSLContext | None
    """Is set where asyncpg cannot make the right one from `driver_url`."""
    server_settings: dict[str, str]
    """`options`, and the parameters that are not libpq's, such as `statement_timeout`."""
    application_name: str | None
    connect_timeout: float | None
    """For each host, in seconds."""
    target: str | None
    """The kind of server that `target_session_attrs` asks for."""
    shuffle_hosts: bool
    certificate_hint: str
    """What to advise if the server's certificate cannot be verified."""


def parse_address(text: str) -> DatabaseAddress:
    """Checks an address, without connecting. Raises `BadAddress`, which names the parameter and the fix."""
    given = _with_variables(_standard_names(read_parameters(text)))
    _check_values(given)
    hint = "Give its authority's certificate as sslrootcert, and use the host name that its own certificate has."
    if given.get("channel_binding") == "require":
        _verify_in_place_of_binding(given)
        hint = f"channel_binding=require makes Retinue verify it. {hint}"
    trusts_system = given.get("sslrootcert") == "system"
    if trusts_system and given.setdefault("sslmode", "verify-full") != "verify-full":
        raise BadAddress(
            f"sslrootcert=system needs sslmode=verify-full, not {given['sslmode']}: "
            "anyone can get a certificate from those authorities, for some other name."
        )
    tls = _tls_context(given) if given.get("sslmode") in _TLS_REQUIRED else None
    timeout = _number("connect_timeout", given.get("connect_timeout") or str(CONNECT_SECONDS), highest=86400)
    return DatabaseAddress(
        hosts=_hosts(given),
        driver_url="postgresql://?" + urlencode({name: given[name] for name in _FOR_DRIVER if name in given}),
        tls=tls if trusts_system else None,
        server_settings={
            name: value
            for name, value in given.items()
            if name == "options" or not (name in LIBPQ_PARAMETERS or name in _FOR_OTHER_CLIENTS)
        },
        application_name=given.get("application_name") or given.get("fallback_application_name"),
        connect_timeout=timeout or None,
        target=given.get("target_session_attrs"),
        shuffle_hosts=given.get("load_balance_hosts") == "random",
        certificate_hint=hint,
    )


def _standard_names(given: dict[str, str]) -> dict[str, str]:
    """Replaces the spellings of other drivers, and of old versions of libpq."""
    if database := given.pop("database", None):
        given.setdefault("dbname", database)
    modes = {"true": "require", "1": "require", "false": "prefer", "0": "prefer"}
    for name in ("ssl", "requiressl"):
        if value := given.pop(name, None):
            given.setdefault("sslmode", modes.get(value, value))
    return given


def _with_variables(given: dict[str, str]) -> dict[str, str]:
    """An address without TLS, such as the embedded server's, takes no TLS settings that were meant for another."""
    variables = _VARIABLES | ({} if given.get("sslmode") == "disable" else _TLS_VARIABLES)
    return {name: os.environ[variable] for name, variable in variables.items() if os.environ.get(variable)} | given


def _check_values(given: dict[str, str]) -> None:
    uses_tls = given.get("sslmode") in _TLS_REQUIRED
    for name, value in given.items():
        if name in _REFUSED:
            raise BadAddress(f"Retinue's driver, asyncpg, does not support {name}. {_REFUSED[name]}")
        if name in _FIXED and value not in _FIXED[name]:
            raise BadAddress(
                f"Retinue's driver, asyncpg, does not support {name}={value}. Remove it, or use {_FIXED[name][0]}."
            )
        if name in _CHOICES and value not in _CHOICES[name]:
            raise BadAddress(f"{name} is {value!r}, and must be one of: {', '.join(_CHOICES[name])}.")
        if uses_tls and name in _FILES and (name, value) != ("sslrootcert", "system") and not os.path.exists(value):
            raise BadAddress(f"{name} names {os.path.abspath(value)}, and there is no such file.")


def _verify_in_place_of_binding(given: dict[str, str]) -> None:
    """asyncpg has no channel binding. That is there to keep out a server in the middle, as a verified name does."""
    if given.get("sslmode") == "disable":
        raise BadAddress("channel_binding=require needs TLS, and sslmode is disable. Remove one of them.")
    given["sslmode"] = "verify-full"
    given.setdefault("sslrootcert", "system")


def _tls_context(given: dict[str, str]) -> ssl.SSLContext:
    """The context for `sslrootcert=system`, which asyncpg does not know. Making it also checks each file."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["postgresql"])
    context.minimum_version = ssl.TLSVersion[given.get("ssl_min_protocol_version", "TLSv1.2").replace(".", "_")]
    if highest := given.get("ssl_max_protocol_version"):
        context.maximum_version = ssl.TLSVersion[highest.replace(".", "_")]
    for name in ("sslrootcert", "sslcrl", "sslcert"):
        try:
            if (name, given.get(name)) == ("sslrootcert", "system"):
                context.load_default_certs()
            elif name == "sslcert" and name in given:
                context.load_cert_chain(given[name], given.get("sslkey"), lambda: given.get("sslpassword", ""))
            elif name in given:
                context.load_verify_locations(given[name])
        except OSError as error:
            rest = ", and sslkey and sslpassword must fit it" * (name == "sslcert")
            raise BadAddress(f"{name} cannot be loaded ({error.strerror}). It must be a PEM file{rest}.") from None
    if "sslcrl" in given:
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    return context


def _hosts(given: dict[str, str]) -> list[DatabaseHost]:
    target = given.get("hostaddr") or given.get("host", "")
    if given.get("sslmode") == "verify-full" and given.get("host", target) != target:
        raise BadAddress(
            "Retinue's driver, asyncpg, cannot connect to hostaddr and verify the name in host. "
            "Remove hostaddr, or use sslmode=verify-ca."
        )
    names, ports = target.split(","), given.get("port", "").split(",")
    if len(ports) not in (1, len(names)):
        raise BadAddress(f"it has {len(ports)} ports for {len(names)} hosts. Give one port, or one for each host.")
    hosts = []
    for name, port in zip(names, ports * len(names), strict=False):
        if found := re.fullmatch(r"(?:\[(.+)\]|([^/:]+)):(\d+)", name):  # asyncpg allows a port in `host` and PGHOST
            name, port = found[1] or found[2], found[3]
        hosts.append(DatabaseHost(name.strip("[]") or None, _number("port", port or "0", highest=65535) or None))
    return hosts


def _number(name: str, text: str, *, highest: int) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text.strip()) or int(text) > highest:
        raise BadAddress(f"{name} must be a whole number from 0 to {highest}.")
    return int(text)
