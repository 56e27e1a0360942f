"""A TCP proxy on loopback that can go silent or switch servers, as a network or a hosting firm's endpoint does."""

import socket
import threading
from contextlib import suppress


class Link:
    """One client's connection through the proxy."""

    def __init__(self, client, server, flowing):
        self.client, self.server = client, server
        self.to_server, self.to_client = threading.Event(), threading.Event()
        self.held = b""
        """What the client has sent and the proxy keeps back."""
        self.replied = threading.Event()
        """Is set once the server has answered or hung up, since the link went silent."""
        self.closed = False
        if flowing:
            self.resume()

    def silence(self, *, only_answers=False):
        self.to_client.clear()
        self.replied.clear()
        if not only_answers:
            self.to_server.clear()

    def resume(self):
        self.to_server.set()
        self.to_client.set()

    def deliver_late(self):
        """Passes on what is kept back, but not the close that followed it, and waits for the server."""
        held, self.held = self.held, b""
        with suppress(OSError):
            self.server.sendall(held)
        assert self.replied.wait(60)

    def close(self):
        self.closed = True
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self.resume()


class Proxy:
    """Forwards `port` to the loopback port `target`. Setting `target` moves new connections, as a change in DNS does.

    A silent connection stays open at both ends and passes nothing on, not even a close. What it is sent meanwhile
    arrives after `resume`. Use it in a `with` block.
    """

    def __init__(self, target):
        self.target = target
        self.links = []
        self.silence_at = None
        """Bytes. The first connection whose client sends them goes silent, with that message kept back."""
        self.only_answers = False
        """With this, that message still reaches the server, and only the answers are kept back."""
        self._flowing = True
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        for link in self.links:
            link.close()

    def silence(self, *, new_too=False):
        """Stops forwarding on the open connections, and with `new_too` on those that come later."""
        with self._lock:
            self._flowing = not new_too
            for link in self.links:
                link.silence()

    def resume(self):
        with self._lock:
            self._flowing = True
            for link in self.links:
                link.resume()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                with self._lock:
                    self.links.append(link := Link(client, socket.socket(), self._flowing))
                threading.Thread(target=self._serve, args=(link,), daemon=True).start()

    def _serve(self, link):
        with link.client, link.server:
            link.to_server.wait()
            if link.closed or link.server.connect_ex(("127.0.0.1", self.target)):
                return
            answers = threading.Thread(target=self._pump, args=(link, link.server, link.client), daemon=True)
            answers.start()
            self._pump(link, link.client, link.server)
            answers.join()

    def _pump(self, link, source, sink):
        from_client = source is link.client
        gate = link.to_server if from_client else link.to_client
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                with self._lock:
                    if from_client and self.silence_at and self.silence_at in data:
                        self.silence_at = None
                        link.silence(only_answers=self.only_answers)
                if not from_client:
                    link.replied.set()
                elif not gate.is_set():
                    link.held = data
                    gate.wait()
                    data, link.held = link.held, b""
                gate.wait()
                sink.sendall(data)
        if not from_client:
            link.replied.set()
        gate.wait()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
