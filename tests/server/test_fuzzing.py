import os
import re
import shutil
import subprocess

import pytest
from serving import Served

from helpers import campaign, people

# A name that exists, so that requests get past the 404.
SETTINGS = """
[dictionaries.campaigns]
values = ["c"]

[parameters]
"path.name" = { dictionary = "campaigns", probability = 0.8 }
"""


@pytest.fixture
def where(postgres_url):
    """The stricter of the two databases."""
    return postgres_url


@pytest.mark.postgres
@pytest.mark.slow
def test_schemathesis_finds_no_server_error(timely, tmp_path, monkeypatch):
    pytest.importorskip("schemathesis")
    # With no channel and no model endpoint, nothing that it makes up can leave this machine.
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for name in [name for name in os.environ if re.fullmatch("BEFIT_.*_URL", name)]:
        monkeypatch.delenv(name)
    played = campaign(timely, holdout=0.1)
    played.decide_batch(people(50))
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    with Served(timely, tmp_path, "--no-jobs") as served:
        command = [shutil.which("schemathesis"), "run", f"{served.url}/openapi.json"]
        command += ["--header", f"Authorization: Bearer {served.key}", "--seed", "1"]
        command += ["--checks", "not_a_server_error,response_schema_conformance"]
        command += ["--phases", "examples,coverage,fuzzing", "--max-examples", "5"]
        command += ["--request-timeout", "120", "--exclude-operation-id-regex", "revoke_key"]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert ran.returncode == 0, ran.stdout[-6000:] + ran.stderr
        counted = served.api.get("/metrics").text
    assert 'route="/v1/campaigns/{name}/decide",status="200"' in counted
    assert 'status="5' not in counted
