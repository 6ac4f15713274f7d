import os
import uuid
from contextlib import closing

import pytest

from reader import Reader


@pytest.fixture
def reader(tmp_path):
    with closing(Reader(tmp_path)) as reader:
        yield reader


@pytest.fixture
def postgres(reader):
    """The URL of a new database."""
    cluster, name = os.environ["ABIDE_TEST_POSTGRES"], f"docs_{uuid.uuid4().hex}"
    reader.run(f"psql '{cluster}' -c 'CREATE DATABASE {name}'")
    return cluster.replace("/postgres?", f"/{name}?")
