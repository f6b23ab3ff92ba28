"""A TCP proxy on loopback that breaks uploads, and spreads connections over several servers."""

import itertools
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

DRAIN_SECONDS = 10


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads, block_on_close = True, False

    def __init__(self, *urls):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.lead_to(*urls)
        self.sent = 0
        """The bytes passed on to the servers."""
        self.cuts = []
        """The values of `sent` at which the connection is cut."""
        self.on_cut = lambda: None
        """Runs while the connection is stalled, just before it is cut."""
        self.replies_to_lose = 0
        """How many replies that name a new profile are not passed on."""

    def lead_to(self, *urls):
        self._ports = itertools.cycle([urlsplit(url).port for url in urls])

    def finish_request(self, client, address):
        with suppress(OSError), socket.create_connection(("127.0.0.1", next(self._ports))) as server:
            # A browser repeats a broken request. What it sends until the refusal must not pile up here and be counted.
            server.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
            replies = threading.Thread(target=self._pass_replies, args=(server, client), daemon=True)
            replies.start()
            with suppress(OSError):
                self._pass_requests(client, server)
            server.shutdown(socket.SHUT_WR)
            replies.join(DRAIN_SECONDS)  # so that a busy server, too, has read all that `sent` counts
            server.shutdown(socket.SHUT_RDWR)
            replies.join()

    def _pass_requests(self, client, server):
        while data := client.recv(1 << 16):
            server.sendall(data)
            self.sent += len(data)
            if self.cuts and self.sent >= self.cuts[0]:
                del self.cuts[0]
                self.on_cut()
                return

    def _pass_replies(self, server, client):
        with suppress(OSError):
            while data := server.recv(1 << 16):
                if self.replies_to_lose and b'"profile_id":"' in data:
                    self.replies_to_lose -= 1
                    break
                client.sendall(data)
        with suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)


@contextmanager
def proxy_to(*urls):
    with Proxy(*urls) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
