import pytest
from browsing import Console
from serving import serving


@pytest.fixture
def console(lite):
    """Signed in as an admin, without a browser."""
    with serving(lite) as api:
        yield Console(api).enter("ada")
