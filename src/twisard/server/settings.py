"""The settings of a server. Nothing heavy is imported here, since `twisard --help` reads the defaults."""

import re
import secrets
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path
from typing import Any

TOKEN_VARIABLE = "TWISARD_TOKEN"
_TOKEN_BYTES = 24
_MIN_TOKEN_LENGTH = 16
"""Failed attempts are not throttled, so the token must be too long to guess."""


@dataclass(frozen=True)
class Settings:
    """The options of `twisard serve`. With a ``queue``, the review page is on."""

    model: Path
    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = field(default=None, repr=False)
    max_rows: int = 1000
    """The most rows in one request. A thousand sentences take seconds, and as many photos take minutes."""
    max_megabytes: int = 32
    """The largest request. It fits a few photos from a phone, or ``max_rows`` rows of 1,500 columns."""
    max_megapixels: int = 52
    """The largest photo. It fits a phone's 50 megapixels, which take 200 MB to decode."""
    queue: Path | None = None
    queue_rows: int = 5000
    """The most rows that wait for review: about as many as `discover` groups directly, in a few seconds."""
    check_share: float = 0.02
    """The share of all rows that wait for a spot check. A desk with 500 messages a day gets ten."""
    allowed_sites: tuple[str, ...] = ()
    """The origins whose pages may call /recognize."""
    false_reject_rate: float | None = None
    max_error_rate: float | None = None
    embedder: Any = None
    jobs: int = -1
    workers: int = 1
    """The processes that answer requests, the main one among them."""

    @cached_property
    def review_token(self) -> str | None:
        """The token that the review page needs: the server's or, if it has none, a new random one."""
        return self.token or (self.queue and secrets.token_hex(_TOKEN_BYTES)) or None

    def __post_init__(self) -> None:
        for site in self.allowed_sites:
            if not re.fullmatch(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?", site):
                raise ValueError(
                    f"--allow-site takes a scheme and a host, such as https://example.com, got {site!r}"
                )
        if self.token is None and not is_loopback(self.host):
            raise ValueError(
                f"other machines could reach {self.host!r}, so the server needs a token: "
                f"set {TOKEN_VARIABLE} or pass --token-file"
            )
        if self.token is not None and (
            len(self.token) < _MIN_TOKEN_LENGTH
            or not all("!" <= character <= "~" for character in self.token)
        ):
            raise ValueError(
                f"the token must be at least {_MIN_TOKEN_LENGTH} ASCII characters with no spaces, "
                "such as `openssl rand -hex 24` prints"
            )


def is_loopback(host: str | None) -> bool:
    """Whether a name or address can only mean this machine. No name is looked up, since DNS can lie."""
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False
