"""The built-in fetch: a web page as text, from the hosts that a team allows."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress

import httpx2

from retinue.formats.files import file_parts, parts_json
from retinue.types.content import image_type, is_binary, is_pdf, is_zip
from retinue.types.errors import ToolError
from retinue.types.values import Json

MAX_BYTES = 5 * 2**20
MAX_REDIRECTS = 10
TIMEOUT_SECONDS = 30.0
_PORTS = {"http": 80, "https": 443}


async def fetch(url: str, allowed_hosts: Sequence[str]) -> Json:
    """Gets a page. HTML comes back as Markdown, an image or a document as `read` gives it, and text as it is."""
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            response, body = await _get(httpx2.URL(url.strip()), allowed_hosts)
    except TimeoutError:
        raise ToolError(f"{url[:200]} did not answer in full within {TIMEOUT_SECONDS:g} s") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
        raise ToolError(f"{url[:200]} could not be fetched: {str(error) or type(error).__name__}") from None
    return await asyncio.to_thread(_text, response, body)


def host_allowed(url: httpx2.URL, allowed_hosts: Sequence[str]) -> bool:
    """Whether a URL is on one of those hosts.

    `example.org` is that host on any port, `example.org:8080` on that one, `*.example.org` what is below it, `*` all.
    """
    hosts = {host.lower().removesuffix(".") for host in (url.host, url.raw_host.decode())}
    for entry in allowed_hosts:
        with_port = re.fullmatch(r"(\[.*\]|[^:]*):([0-9]{1,5})", entry)
        if with_port and int(with_port[2]) != (url.port or _PORTS[url.scheme]):
            continue
        name = (with_port[1] if with_port else entry).strip("[]").lower()
        if name == "*" or name in hosts or (name.startswith("*.") and any(host.endswith(name[1:]) for host in hosts)):
            return True
    return False


def _check(url: httpx2.URL, allowed_hosts: Sequence[str], subject: str) -> None:
    if url.scheme not in _PORTS or not url.host or not 0 <= (url.port or 0) < 2**16:
        raise ToolError(f"{subject} is not a web address. Write it like https://example.org/page")
    if not host_allowed(url, allowed_hosts):
        hosts = ", ".join(allowed_hosts) or "none"
        raise ToolError(f"{subject} is not on a host that the team allows. Its `allow.hosts` are: {hosts}")


async def _get(url: httpx2.URL, allowed_hosts: Sequence[str]) -> tuple[httpx2.Response, bytes]:
    _check(url, allowed_hosts, str(url)[:200])
    async with httpx2.AsyncClient(timeout=None, headers={"User-Agent": "retinue"}) as client:
        # Redirects are followed here, so that each host is checked before anything is sent to it.
        for _ in range(MAX_REDIRECTS + 1):
            async with client.stream("GET", url) as response:
                if response.next_request is None:
                    return response, await _body(response)
                url = response.next_request.url
            _check(url, allowed_hosts, f"the redirect to {str(url)[:200]}")
    raise ToolError(f"{url} redirects more than {MAX_REDIRECTS} times")


async def _body(response: httpx2.Response) -> bytes:
    if not response.is_success:
        raise ToolError(f"{response.url} answered {response.status_code} {response.reason_phrase}")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            raise ToolError(f"{response.url} is larger than {MAX_BYTES // 2**20} MiB. Fetch a smaller page")
    return bytes(body)


def _text(response: httpx2.Response, body: bytes) -> Json:
    kind = response.headers.get("content-type", "").partition(";")[0].lower()
    if is_pdf(body) or is_zip(body) or image_type(body):
        return parts_json(file_parts(str(response.url), body))
    if "html" in kind:
        return _markdown(response, body)
    if not kind.startswith("text/") and is_binary(body):
        raise ToolError(f"{response.url} is {kind or 'binary'}, and only text, HTML, images and documents can be read")
    return body.decode(response.encoding or "utf-8", errors="replace")


def _markdown(response: httpx2.Response, body: bytes) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(body, "html.parser", from_encoding=response.charset_encoding)
    for tag in page(["script", "style", "template", "svg", "img"]):
        tag.extract()
    for link in page("a", href=True):  # whole addresses, so that the model can follow them
        with suppress(httpx2.InvalidURL, ValueError):
            link["href"] = str(response.url.join(str(link["href"])))
    converter = MarkdownConverter(heading_style="ATX", escape_underscores=False, escape_asterisks=False)
    try:
        return converter.convert_soup(page).strip()
    except RecursionError:  # hundreds of tags left unclosed
        return page.get_text("\n", strip=True)
