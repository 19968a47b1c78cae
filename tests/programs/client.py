"""Uses the gateway as each library's own manual would: client.py FUNCTION URL, with any body on stdin."""

import json
import sys
import urllib.request
from collections.abc import Callable, Iterable

import httpx
import requests
import sseclient
from cloudevents.core.bindings.http import to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent

LOGIN = ("iggy", "iggy")
TEXT = {"Content-Type": "text/plain"}


def show(message: str) -> None:
    print(json.dumps(json.loads(message)["payload_text"]), flush=True)


def show_events(lines: Iterable[str]) -> None:
    for line in lines:
        if line.startswith("data: ") and "payload_text" in line:
            show(line.removeprefix("data: "))


def challenged(url: str) -> urllib.request.OpenerDirector:
    """Sends the password only once it has been asked for."""
    passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    passwords.add_password(None, url, *LOGIN)
    return urllib.request.build_opener(urllib.request.HTTPBasicAuthHandler(passwords))


def urllib_upload(url: str) -> None:
    challenged(url).open(urllib.request.Request(url, sys.stdin.buffer.read(), TEXT))


def urllib_export(url: str) -> None:
    for line in challenged(url).open(url):
        show(line.decode())


def urllib_follow(url: str) -> None:
    show_events(line.decode() for line in challenged(url).open(url))


def requests_upload(url: str) -> None:
    requests.post(url, sys.stdin.buffer.read(), headers=TEXT, auth=LOGIN).raise_for_status()


def requests_export(url: str) -> None:
    for line in requests.get(url, auth=LOGIN).text.splitlines():
        show(line)


def requests_follow(url: str) -> None:
    lines = requests.get(url, auth=LOGIN, stream=True).iter_lines(decode_unicode=True)
    # They stay bytes unless the reply names its charset.
    show_events(line for line in lines if isinstance(line, str))


def sseclient_follow(url: str) -> None:
    for event in sseclient.SSEClient(requests.get(url, auth=LOGIN, stream=True)).events():
        if event.event == "message":
            show(event.data)


def httpx_upload(url: str) -> None:
    httpx.post(url, content=sys.stdin.buffer, headers=TEXT, auth=LOGIN, timeout=None).raise_for_status()


def httpx_export(url: str) -> None:
    with httpx.stream("GET", url, auth=LOGIN, timeout=None) as response:
        for line in response.iter_lines():
            show(line)


def httpx_follow(url: str) -> None:
    with httpx.stream("GET", url, auth=LOGIN, timeout=None) as response:
        show_events(response.iter_lines())


def cloudevents_send(url: str) -> None:
    event = CloudEvent({"type": "greeted", "source": "/shop", "id": "1", "subject": "Grüße 100%"})
    for message in to_binary_event(event), to_structured_event(event):
        requests.post(url, message.body, headers=message.headers, auth=LOGIN).raise_for_status()


if __name__ == "__main__":
    function: Callable[[str], None] = globals()[sys.argv[1]]
    function(sys.argv[2])
