import pytest
from serving import serving

import befit


@pytest.fixture
def api(lite):
    with serving(lite) as api:
        yield api


@pytest.fixture
def both(engine):
    """On each kind of database."""
    with serving(engine) as api:
        yield api


@pytest.fixture
def timely(where):
    """An engine on the real clock, as a server in another process is."""
    with befit.open(where) as engine:
        yield engine
