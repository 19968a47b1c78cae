"""Sends every operation its examples and generated requests, and holds the replies to the document."""

import itertools
from typing import Any
from urllib.parse import unquote

import pytest
import schemathesis
from hypothesis import HealthCheck, settings
from schemathesis import Case, CheckContext, CheckFunction, Response
from schemathesis.specs.openapi import checks
from world import DOCUMENT, URL, World, example

CONFIG = {
    "seed": 1,
    "request-timeout": 30,
    # An event stream never ends by itself.
    "max-stream-events": 1,
    # Wrong passwords would get the test's own logins throttled.
    "generation": {"mode": "all", "with-security-parameters": False},
    "phases": {"coverage": {"unexpected-methods": []}},
}
schema = schemathesis.openapi.from_url(f"{URL}/openapi.json", config=schemathesis.Config.from_dict(CONFIG))
OPERATIONS = {
    operation["operationId"]: (method.upper(), path, operation)
    for path, methods in DOCUMENT["paths"].items()
    for method, operation in methods.items()
}

# What each dialect's server lacks, and so answers with 501 even to the examples.
UNSUPPORTED: dict[str, set[str]] = {
    "0.10": {"purgeStream", "purgeTopic"},
    "0.9": set(),
    "0.8": set(),
    "0.0": {
        "deleteConsumerOffset",
        "deleteGroupOffset",
        "getCluster",
        "purgeStream",
        "purgeTopic",
        "seekConsumerGroup",
        "trimPartition",
        *(name for name, (_, path, _) in OPERATIONS.items() if "/queues" in path),
    },
}


def no_server_error(_: CheckContext, response: Response, case: Case[Any]) -> None:
    if response.status_code == 501 and "501" in case.operation.definition.raw["responses"]:
        assert response.json()["code"] == "not_supported"
    else:
        assert response.status_code < 500, "server error"


def status_is_listed(_: CheckContext, response: Response, case: Case[Any]) -> None:
    """The default response makes any status conform to the stock check."""
    assert str(response.status_code) in case.operation.definition.raw["responses"], "status is not listed"


CHECKS: list[CheckFunction] = [
    no_server_error,
    status_is_listed,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
]


@pytest.fixture(scope="session")
def world() -> World:
    return World()


def parameters_in(place: str, operation: dict[str, Any]) -> list[dict[str, Any]]:
    return [p for p in operation.get("parameters", []) if p["in"] == place]


def real_path(world: World, operation: dict[str, Any]) -> dict[str, Any]:
    return {p["name"]: world.path.get(p["name"], p["example"]) for p in parameters_in("path", operation)}


def send(world: World, case: Case[Any]) -> Response:
    response = case.call(session=world.session)
    if response.headers.get("content-type") == ["text/event-stream; charset=utf-8"]:
        # Schemathesis holds each event to the schema, which in OpenAPI 3.0 describes the whole body.
        case.validate_response(response, checks=CHECKS)
        assert "event: position\n" in response.text
    else:
        case.validate_response(response, checks=[*CHECKS, checks.response_schema_conformance])
    return response


@pytest.mark.parametrize("name", OPERATIONS)
def test_example_succeeds(world: World, name: str) -> None:
    method, path, operation = OPERATIONS[name]
    world.reset(path, name)
    query = {p["name"]: p["example"] for p in parameters_in("query", operation) if p.get("required")}
    case = schema[path][method].Case(path_parameters=real_path(world, operation), query=query)
    for media_type, content in operation.get("requestBody", {}).get("content", {}).items():
        case.media_type = media_type
        if media_type == "application/json":
            body = example(content["schema"]["$ref"].rpartition("/")[2])
            case.body = world.with_partition(world.with_receipt(body))
        else:
            case.body = content["example"].encode()
    response = send(world, case)
    if "101" in operation["responses"]:  # Schemathesis makes no WebSocket handshake
        assert response.json()["code"] == "upgrade_required"
    elif name in UNSUPPORTED[world.dialect]:
        assert response.status_code == 501, response.text
    else:
        assert 200 <= response.status_code < 300, response.text


class Aim:
    """Points most of one operation's generated requests at things that exist."""

    def __init__(self) -> None:
        self.turns = itertools.cycle([True, True, True, False])
        self.stale = True


@pytest.fixture
def aim() -> Aim:
    return Aim()


@schema.parametrize()
@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
def test_generated_requests(world: World, aim: Aim, case: Case[Any]) -> None:
    operation = case.operation.definition.raw
    if aim.stale:
        world.reset(case.path, operation["operationId"])
    if next(aim.turns):
        case.path_parameters = real_path(world, operation)
        if isinstance(case.body, dict):
            case.body = world.with_receipt(case.body)
    # Renaming or deactivating the root user would lock the test out.
    user = unquote(str(case.path_parameters.get("user")))
    if case.method.upper() != "GET" and user in {str(world.root_id), "iggy", "name:iggy"}:
        case.path_parameters["user"] = example("CreateUserRequest")["username"]

    response = send(world, case)
    assert response.status_code not in {401, 429}, f"locked out: {response.text}"
    aim.stale = case.method.upper() != "GET" and response.status_code < 300 and "/messages" not in case.path
