"""The checks that every request passes first: its token, its origin and its size."""

import hashlib
import hmac
from collections.abc import Collection
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from twisard.server.protocol import Refusal, refuse
from twisard.server.settings import TOKEN_VARIABLE, Settings, is_loopback

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
    (b"referrer-policy", b"same-origin"),
]
_FORWARDED = frozenset(
    [b"forwarded", b"via", b"x-real-ip", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto"]
)
"""The headers that proxies add. One may add none, so the review page never rests on this."""
_ANSWERING = ("/recognize", "/metrics", "/openapi.json")
"""The paths that this machine's programs may call without the review page's own token."""


class Guard:
    """ASGI middleware that checks each request, and adds security headers to each response.

    The ``public`` paths hold no data, so they need no token, and other sites may link to them.
    """

    def __init__(self, app: ASGIApp, settings: Settings, public: Collection[str]) -> None:
        self._app, self._public, self._megabytes = app, public, settings.max_megabytes
        self._sites = {site.encode() for site in settings.allowed_sites}
        self._needs_token_for_all, token = settings.token is not None, settings.review_token
        self._digest = token and hashlib.sha256(token.encode()).digest()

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
        headers, path = dict(scope["headers"]), scope["path"]
        host, is_public = headers.get(b"host", b""), path in self._public
        # Checking the name stops DNS rebinding, in which a site points its own name at this machine.
        is_local = _names_loopback(host) and (is_public or _FORWARDED.isdisjoint(headers))
        if not self._digest and not is_local:
            raise Refusal(
                403,
                "without a token, this server answers only to localhost and its addresses, and not through "
                f"a proxy: start it with {TOKEN_VARIABLE} or --token-file",
            )
        if is_public:
            return
        has_token = self._has_token(headers.get(b"authorization", b""))
        is_allowed = path == "/recognize" and headers.get(b"origin") in self._sites
        if not is_allowed and _is_from_another_site(headers, None if has_token else host):
            raise Refusal(403, "requests from other sites are refused; see --allow-site")
        if not has_token and (
            self._needs_token_for_all or (self._digest and not (is_local and path in _ANSWERING))
        ):
            raise Refusal(401, "send the server's token in the header Authorization: Bearer TOKEN")
        self._check_size(int(headers.get(b"content-length", 0)))

    def _has_token(self, authorization: bytes) -> bool:
        if not self._digest or not authorization:
            return False
        scheme, _, token = authorization.partition(b" ")
        # Digests are compared, so that the time doesn't tell the token's length either.
        is_right = hmac.compare_digest(hashlib.sha256(token.strip()).digest(), self._digest)
        return is_right and scheme.lower() == b"bearer"

    def _check_size(self, n_bytes: int) -> None:
        if n_bytes > self._megabytes * 1_000_000:
            raise Refusal(413, f"the body is over the limit of {self._megabytes} MB; send it in parts")


@lru_cache(maxsize=16)
def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit("//" + host.decode()).hostname)
    except ValueError:
        return False


def _is_from_another_site(headers: dict[bytes, bytes], host: bytes | None) -> bool:
    """Whether a browser sent the request on behalf of another site.

    Browsers send Sec-Fetch-Site only to HTTPS and loopback addresses, but send Origin with every POST. A
    proxy may have changed the ``host``, so it is None for a request with the token, which no other site can
    send.
    """
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and host is not None and origin.partition(b"://")[2] != host
