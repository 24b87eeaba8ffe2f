"""Sends outcomes to every replica, as a sender cannot know which one has a session."""

import socket
import ssl
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from msgspec import DecodeError, Struct, json

from exporter.core.outcomes import MAX_BATCH, Outcome, SessionName
from exporter.errors import UserError

_BATCH_BYTES = 60 << 10  # a sidecar takes a body of under 64 KiB
_TIMEOUT_SECONDS = 30
_PAUSES = (0.5, 1, 2)  # seconds before each further try
_AT_ONCE = 16


class Delivery(NamedTuple):
    recorded: set[SessionName]  # the sessions that some replica knew
    failures: list[str]


class _Replica(NamedTuple):
    url: SplitResult
    address: str

    @property
    def port(self) -> int:
        return self.url.port or (443 if self.url.scheme == "https" else 80)

    def __str__(self) -> str:
        where = "" if self.address == self.url.hostname else f" at {self.address}"
        return f"{self.url.scheme}://{self.url.netloc}{where}"


class _Batch(NamedTuple):
    body: bytes
    sessions: set[SessionName]


class _Answer(Struct):
    unknown: set[str]


class _Refusal(Struct):
    description: str


def send_outcomes(outcomes: Sequence[Outcome], urls: Iterable[str], token: str) -> Delivery:
    """A replica that fails does not keep the others from getting theirs."""
    replicas = dict.fromkeys(replica for url in urls for replica in _replicas_at(url))
    batches, delivery = list(_batches(outcomes)), Delivery(set(), [])

    def deliver(replica: _Replica) -> None:
        try:
            for batch in batches:
                unknown = _post_patiently(replica, batch.body, token)
                delivery.recorded.update([s for s in batch.sessions if s.id not in unknown])
        except UserError as error:
            delivery.failures.append(f"{replica}: {error}")

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(deliver, replicas))
    return delivery


def _replicas_at(text: str) -> list[_Replica]:
    try:
        url = urlsplit(text)
        if url.scheme not in ("http", "https") or not url.hostname or "@" in text or url.port == 0:
            raise ValueError
        found = socket.getaddrinfo(url.hostname, None, type=socket.SOCK_STREAM)
    except ValueError:
        raise UserError("--to must be a sidecar's URL, such as http://localhost:19464") from None
    except OSError as error:
        raise UserError(f"cannot resolve {url.hostname}: {error.strerror}") from None
    families: dict[int, list[_Replica]] = {}
    for family, *_, address in found:
        families.setdefault(family, []).append(_Replica(url, str(address[0])))
    # A name's IPv4 and IPv6 addresses lead to the same replicas, which may listen on only one.
    first, *others = families.values()
    return next((same for same in others if any(map(_listens, same))), first)


def _listens(replica: _Replica) -> bool:
    try:
        socket.create_connection((replica.address, replica.port), 2).close()
    except OSError:
        return False
    return True


def _batches(outcomes: Iterable[Outcome]) -> Iterator[_Batch]:
    """In order. An answer names only ids, so no batch has two sessions with the same one."""
    texts: list[bytes] = []
    sessions: dict[str, SessionName] = {}
    size = 0

    def batch() -> _Batch:
        return _Batch(b'{"outcomes":[%b]}' % b",".join(texts), set(sessions.values()))

    for outcome in outcomes:
        text, session = json.encode(outcome), outcome.session
        is_full = len(texts) == MAX_BATCH or size + len(text) > _BATCH_BYTES
        if texts and (is_full or sessions.get(session.id, session) != session):
            yield batch()
            texts, sessions, size = [], {}, 0
        texts.append(text)
        sessions[session.id] = session
        size += len(text) + 1
    if texts:
        yield batch()


def _post_patiently(replica: _Replica, body: bytes, token: str) -> set[str]:
    """Returns the unknown ids. Sending twice is harmless, so what may pass is tried again."""
    for pause in (0, *_PAUSES):
        time.sleep(pause)
        try:
            status, answer = _post(replica, body, token)
        except (OSError, HTTPException) as error:
            why = getattr(error, "strerror", None) or str(error)[:200]
            continue
        try:
            if status == 200:
                return json.decode(answer, type=_Answer).unknown
            why = f"it answered {status}: {json.decode(answer, type=_Refusal).description}"
        except (DecodeError, UnicodeError):
            why = f"it answered {status}, and not as an ab-exporter that takes outcomes"
        if status < 500:
            break
    raise UserError(why)


def _post(replica: _Replica, body: bytes, token: str) -> tuple[int, bytes]:
    url = replica.url
    headers = {"Host": url.netloc, "Content-Type": "application/json"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    with closing(HTTPConnection(replica.address, replica.port, _TIMEOUT_SECONDS)) as connection:
        connection.connect()
        if url.scheme == "https":  # the certificate is for the name, and not the address
            context = ssl.create_default_context()
            connection.sock = context.wrap_socket(connection.sock, server_hostname=url.hostname)
        path = url.path.rstrip("/").removesuffix("/v1/outcomes") + "/v1/outcomes"
        connection.request("POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read()
