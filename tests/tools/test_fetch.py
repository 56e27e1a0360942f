import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from retinue.tools import fetch as module
from retinue.tools.fetch import fetch, host_allowed
from retinue.types.errors import ToolError


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.pages = {}
        self.asked = []
        self.ended = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path == "/silent":
            self.server.ended.wait()
            return
        status, headers, body = self.server.pages.get(self.path, (404, {}, b""))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def site():
    with Site() as site:
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        yield site
        site.ended.set()
        site.shutdown()


other = site


async def test_html_becomes_text(site):
    html = '<meta charset="gbk"><script>x()</script><h1>新闻</h1><p>See <a href="/more">more</a> &amp; go</p>'
    site.pages["/"] = (302, {"Location": "/news"}, b"")
    site.pages["/news"] = (200, {"Content-Type": "text/html"}, html.encode("gbk"))
    assert await fetch(site.url, ["127.0.0.1"]) == f"# 新闻\n\nSee [more]({site.url}/more) & go"


async def test_other_text_is_unchanged(site):
    site.pages["/"] = (200, {"Content-Type": "application/json"}, '{"a": "<b>é"}'.encode())
    assert await fetch(site.url, [site.host]) == '{"a": "<b>é"}'


async def test_nothing_is_sent_to_another_host(site, other):
    site.pages["/"] = (302, {"Location": other.url}, b"")
    for url in (other.url, site.url, f"http://{site.host}@{other.host}/"):
        with pytest.raises(ToolError, match="not on a host that the team allows"):
            await fetch(url, [site.host])
    assert (site.asked, other.asked) == (["/"], [])


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ((503, {}, b""), "answered 503"),
        ((302, {"Location": "/"}, b""), "redirects more than"),
        ((200, {"Content-Type": "image/png"}, b"\x89PNG\0"), "image/png"),
        ((200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(6 * 2**20))), "larger than 5 MiB"),
        ((200, {"Content-Length": "9"}, b"torn"), "could not be fetched"),
    ],
)
async def test_bad_answers(site, page, message):
    site.pages["/"] = page
    with pytest.raises(ToolError, match=message):
        await fetch(site.url, [site.host])


async def test_silence(site, monkeypatch):
    monkeypatch.setattr(module, "TIMEOUT_SECONDS", 0.2)
    with pytest.raises(ToolError, match="did not answer"):
        await fetch(f"{site.url}/silent", [site.host])


async def test_only_web_addresses(tmp_path):
    with pytest.raises(ToolError, match="not a web address"):
        await fetch(tmp_path.as_uri(), ["*"])


@pytest.mark.parametrize(
    ("url", "entry", "allowed"),
    [
        ("https://EXAMPLE.org./a", "example.org", True),
        ("https://a.example.org", "example.org", False),
        ("https://a.b.example.org", "*.example.org", True),
        ("https://example.org", "*.example.org", False),
        ("https://badexample.org", "*.example.org", False),
        ("https://example.org.invalid", "example.org", False),
        ("https://example.org", "example.org:443", True),
        ("http://example.org", "example.org:443", False),
        ("http://[::1]:81", "[::1]:81", True),
    ],
)
def test_host_patterns(url, entry, allowed):
    assert host_allowed(httpx2.URL(url), [entry]) is allowed
