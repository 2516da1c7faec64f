import pytest
from mailing import Folder, by_smtp, mail_server


@pytest.fixture
def inbox(engine):
    """A mail server behind the channel `mail`, on each kind of database."""
    with mail_server() as inbox:
        by_smtp(engine, inbox.port)
        yield inbox


@pytest.fixture
def folder(engine, tmp_path):
    """A folder behind the channel `mail`, on each kind of database."""
    return Folder(engine, tmp_path / "mail")


@pytest.fixture
def lite_folder(lite, tmp_path):
    return Folder(lite, tmp_path / "mail")
