"""Checks an address before Ray gets it, because Ray retries a wrong one for minutes."""

import socket
import urllib.error
import urllib.request
from http.client import HTTPException
from urllib.parse import urlsplit

from rlwm.core.errors import InputError

TIMEOUT_SECONDS = 10
# How a client opens HTTP/2, which gRPC runs on: a greeting and an empty SETTINGS frame.
_HTTP2_OPENING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
_FRAME_TYPE, _SETTINGS = slice(3, 4), b"\x04"


def check_head_address(address: str) -> None:
    """`address` must be `auto`, or the HOST:PORT of a running head node."""
    if address == "auto":
        return
    if "://" in address:
        raise InputError(
            f"--address takes `auto` or the head node's HOST:PORT, not {address}. "
            "To send work to a dashboard's URL, use `rlwm submit`."
        )
    host, port = _host_and_port(f"//{address}")
    if not (host and port):
        raise InputError(
            f"--address takes `auto` or HOST:PORT, such as head:6379, not {address!r}."
        )
    try:
        with socket.create_connection((host, port), TIMEOUT_SECONDS) as connection:
            connection.sendall(_HTTP2_OPENING)
            answer = connection.recv(9)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot reach Ray at {address} ({error}). Check that the cluster is running."
        ) from None
    if answer[_FRAME_TYPE] != _SETTINGS and not answer.startswith(b"\x15") and answer:
        raise InputError(  # 0x15 or silence is how a server with TLS turns plain text away.
            f"What answers at {address} is not a Ray head node, whose port is usually 6379. "
            "For a dashboard's port, use `rlwm submit`."
        )


def checked_dashboard_url(address: str) -> str:
    """The URL of a dashboard that answers."""
    url = (address if "://" in address else f"http://{address}").rstrip("/")
    if not (url.startswith(("http://", "https://")) and _host_and_port(url)[0]):
        raise InputError(
            f"--address takes the dashboard's URL, such as http://127.0.0.1:8265, not {address!r}."
        )
    try:
        urllib.request.urlopen(f"{url}/api/version", timeout=TIMEOUT_SECONDS).close()
    except (OSError, HTTPException, ValueError) as error:
        # Being asked for a token is an answer. Ray's client has the token.
        if not (isinstance(error, urllib.error.HTTPError) and error.code in (401, 403)):
            cause = str(getattr(error, "reason", error))[:100]
            raise InputError(
                f"Cannot reach a Ray dashboard at {url} ({cause}). "
                "Check that the cluster is running and that its port 8265 is forwarded."
            ) from None
    return url


def is_loopback(url: str) -> bool:
    return _host_and_port(url)[0] in ("127.0.0.1", "localhost", "::1")


def _host_and_port(url: str) -> tuple[str | None, int | None]:
    try:
        parts = urlsplit(url)
        return parts.hostname, parts.port
    except ValueError:
        return None, None
