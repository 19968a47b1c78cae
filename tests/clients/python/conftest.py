import os
from collections.abc import Iterator

import pytest
from iggy_gateway import ApiClient, Configuration, CreateStreamRequest, StreamsApi


@pytest.fixture
def client() -> ApiClient:
    return ApiClient(Configuration(host=os.environ["GATEWAY_URL"], username="iggy", password="iggy"))


@pytest.fixture
def stream(client: ApiClient) -> Iterator[str]:
    """An empty stream, whose name needs escaping in a path."""
    streams = StreamsApi(client)
    name = streams.create_stream(CreateStreamRequest(name="python shop/é")).name
    yield name
    streams.delete_stream(name)
