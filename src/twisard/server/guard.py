"""The checks that every request passes first: its token, its origin and its size."""

import hashlib
import hmac
from collections.abc import Collection
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from twisard.server.protocol import Refusal, refuse
from twisard.server.settings import Settings, is_loopback

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class Guard:
    """ASGI middleware that checks each request, and adds security headers to each response.

    The ``public`` paths hold no data, so they need no token, and other sites may link to them.
    """

    def __init__(self, app: ASGIApp, settings: Settings, public: Collection[str]) -> None:
        self._app, self._public, self._megabytes = app, public, settings.max_megabytes
        self._digest = settings.token and hashlib.sha256(settings.token.encode()).digest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        n_read = 0

        async def receive_within_limit() -> Message:
            nonlocal n_read
            message = await receive()
            self._check_size(n_read := n_read + len(message.get("body", b"")))
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            self._check(scope)
        except Refusal as refusal:
            await refuse(refusal)(scope, receive, send_with_headers)
        else:
            await self._app(scope, receive_within_limit, send_with_headers)

    def _check(self, scope: Scope) -> None:
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"")
        # This stops DNS rebinding, in which a site points its own name at this machine. So does a token.
        if not self._digest and not _names_loopback(host):
            raise Refusal(403, "without a token, this server answers only to localhost and its addresses")
        if scope["path"] in self._public:
            return
        if _is_from_another_site(headers, host):
            raise Refusal(403, "requests from other sites are refused")
        if self._digest:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            # Digests are compared, so that the time doesn't tell the token's length either.
            is_right = hmac.compare_digest(hashlib.sha256(token.strip()).digest(), self._digest)
            if not is_right or scheme.lower() != b"bearer":
                raise Refusal(401, "send the server's token in the header Authorization: Bearer TOKEN")
        self._check_size(int(headers.get(b"content-length", 0)))

    def _check_size(self, n_bytes: int) -> None:
        if n_bytes > self._megabytes * 1_000_000:
            raise Refusal(413, f"the body is over the limit of {self._megabytes} MB; send it in parts")


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host.decode()).hostname)
    except ValueError:
        return False


def _is_from_another_site(headers: dict[bytes, bytes], host: bytes) -> bool:
    """Whether a browser sent the request on behalf of another site.

    Browsers send Sec-Fetch-Site only to HTTPS and loopback addresses, but send Origin with every POST.
    """
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    return (origin := headers.get(b"origin")) is not None and origin.partition(b"://")[2] != host
