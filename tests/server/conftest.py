import pytest
from serving import serving


@pytest.fixture
def api(lite):
    with serving(lite) as api:
        yield api
