"""Carries the page's requests to a session, for one user of this machine.

It listens on loopback alone. Every path begins with a random token, which keeps out the machine's
other users. The Host and Origin headers are checked, which keeps out the pages of other sites.
"""

import asyncio
import json
import logging
import re
import secrets
import threading
import webbrowser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tornado.httpserver import HTTPServer
from tornado.iostream import StreamClosedError
from tornado.netutil import bind_sockets
from tornado.web import Application, HTTPError, RequestHandler

from salsa_dr.errors import InputError
from salsa_dr.explorer import messages, requests
from salsa_dr.explorer.document import served_page
from salsa_dr.explorer.session import MOST_JOBS, Session

ADDRESS = "127.0.0.1"
# A tunnel may change the port, so any is taken.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_WARM_UP_SECONDS = 2.0  # after the start, so that the first picture comes first
_DOWNLOAD_BYTES = 1 << 20
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # a link to PubChem must not give the token away
    "X-Content-Type-Options": "nosniff",
}


class Server:
    """Serves a session's page. The port is taken at once; 0 takes any that is free.

    Attributes
    ----------
    url : the page's address, with its token
    launch_url : an address that leads there only once. A browser's command line is public.
    """

    def __init__(self, port: int = 0) -> None:
        try:
            self._sockets = bind_sockets(port, ADDRESS)
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
            ) from None
        self.port: int = self._sockets[0].getsockname()[1]
        self.token = secrets.token_urlsafe(24)
        self.launch_token: str | None = secrets.token_urlsafe(24)
        self.url = f"http://{ADDRESS}:{self.port}/{self.token}/"
        self.launch_url = f"http://{ADDRESS}:{self.port}/{self.launch_token}/launch"
        self.threads = ThreadPoolExecutor(MOST_JOBS + 8)  # each only waits for a job

    def open_browser(self) -> None:
        """Show the page, without waiting: a browser in the terminal would hold the server up."""
        threading.Thread(target=webbrowser.open, args=(self.launch_url,), daemon=True).start()

    async def serve(self, session: Session, on_start: Callable[[], object]) -> None:
        """Answer requests until the task is cancelled."""
        routes = [
            (r"/([\w-]+)/?", _Page),
            (r"/([\w-]+)/launch", _Launch),
            (r"/([\w-]+)/ask", _Ask),
            (r"/([\w-]+)/file/(\w+)", _Download),
        ]
        arguments = {"server": self, "session": session}
        application = Application(
            [(pattern, handler, arguments) for pattern, handler in routes],
            log_function=lambda handler: None,  # a log of the paths would hold the token
        )
        logging.getLogger("tornado.general").setLevel(logging.ERROR)
        http = HTTPServer(application, max_body_size=requests.MOST_BYTES)
        http.add_sockets(self._sockets)
        try:
            on_start()
            asyncio.get_running_loop().call_later(_WARM_UP_SECONDS, session.warm_up)
            await asyncio.Event().wait()
        finally:
            http.stop()
            session.close()
            self.threads.shutdown(wait=False, cancel_futures=True)
            await http.close_all_connections()


class _Guarded(RequestHandler):
    """Refuses a request that lacks the token, or that another site's page has sent."""

    def initialize(self, server: Server, session: Session) -> None:
        self.server, self.session = server, session

    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def expected_token(self) -> str | None:
        return self.server.token

    def prepare(self) -> None:
        host, origin = self.request.headers.get("Host", ""), self.request.headers.get("Origin")
        if not _OWN_HOST.fullmatch(host) or origin not in (None, f"http://{host}"):
            raise HTTPError(403)
        expected = self.expected_token()
        if not (expected and secrets.compare_digest(self.path_args[0].encode(), expected.encode())):
            raise HTTPError(403)

    def write_error(self, status_code: int, **details: object) -> None:
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        remedy = "Open the whole address that salsa-dr explore printed."
        self.finish(f"{status_code} {self._reason}. {remedy}\n")


class _Page(_Guarded):
    def get(self, token: str) -> None:
        if self.request.path.endswith("/"):
            self.finish(served_page(self.session.title))
        else:  # the page's own addresses are relative
            self.redirect(f"/{token}/")


class _Launch(_Guarded):
    def expected_token(self) -> str | None:
        return self.server.launch_token

    def get(self, token: str) -> None:
        self.server.launch_token = None
        self.redirect(f"/{self.server.token}/")


class _Ask(_Guarded):
    async def post(self, token: str) -> None:
        loop = asyncio.get_running_loop()
        message = await loop.run_in_executor(self.server.threads, self._answer)
        self.set_header("Content-Type", "application/octet-stream")
        self.finish(message)

    def _answer(self) -> bytes:
        try:
            request = json.loads(self.request.body)
        except (ValueError, RecursionError):
            return messages.encode({"error": "A request is JSON, and this is not."})
        return messages.encode(self.session.answer(request))


class _Download(_Guarded):
    async def get(self, token: str, file_token: str) -> None:
        try:
            path = self.session.file(file_token)
        except InputError:
            raise HTTPError(404) from None
        with path.open("rb") as file, suppress(StreamClosedError):
            self.set_header("Content-Type", "application/octet-stream")
            self.set_header("Content-Disposition", f'attachment; filename="{path.name}"')
            self.set_header("Content-Length", path.stat().st_size)
            while piece := file.read(_DOWNLOAD_BYTES):
                self.write(piece)
                await self.flush()
