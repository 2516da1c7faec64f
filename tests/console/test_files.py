import base64
import io
import json
import zipfile

import polars as pl

from helpers import campaign

PEOPLE = "Name;E-Mail\n" + "".join(f"N{i};p{i}@example.com\n" for i in range(40))


def upload(console, kind, text, fields=(), name="list.csv"):
    """With the columns that the console guesses. Gives the last line of the job, and its file."""
    files = {"file": (name, text.encode())}
    guessed = console.post(f"/console/upload/{kind}/columns", files=files)._fields
    answer = console.post(f"/console/upload/{kind}", guessed | dict(fields), files=files).response
    lines = [json.loads(line) for line in answer.text.splitlines()]
    return lines[-1], b"".join(base64.b64decode(line.get("piece", "")) for line in lines)


def test_a_list_goes_out_with_variants_and_its_clicks_come_back(console):
    chosen = campaign(console.engine)
    last, file = upload(console, "list", PEOPLE, {"campaign": "c", "send": "Week 1"})
    sheet = pl.read_csv(file)
    assert (last["file"], sheet.height) == ("c-Week-1.csv", 40)
    assert sheet["variant"][7] == chosen.decide("p7@example.com", send="week 1").variant

    _, file = upload(console, "list", PEOPLE, {"campaign": "c", "send": "week 1", "split": "yes"})
    assert len(zipfile.ZipFile(io.BytesIO(file)).namelist()) == sheet["variant"].n_unique()
    last, _ = upload(console, "events", PEOPLE, {"event": "click", "send": "week 1"})
    assert "40 matched a decision" in last["html"]


def test_a_problem_names_the_users_file_and_the_forms_field(console):
    text = "Email,Action,Time\na@example.com,click,2027-01-05 10:00\n"
    last, _ = upload(console, "events", text, name="clicks.csv")
    assert "clicks.csv" in last["html"]
    assert "“Time zone”" in last["html"]
    assert "--" not in last["html"]
    assert "1 new" in upload(console, "events", text, {"timezone": "Europe/Berlin"})[0]["html"]


def test_a_person_is_looked_up_exported_and_erased(console):
    upload(console, "people", "Email,Note\na/b@example.com,<script>x</script>\n")
    campaign(console.engine).decide("a/b@example.com")
    page = console.get("/console/people?person=A/B@example.com")
    assert "<script>x</script>" in page.text
    held = console.api.get("/console/people/export?person=a/b@example.com").json()
    assert len(held["decisions"]) == 1
    console.post("/console/people/erase", page.forms["/console/people/erase"])
    assert "holds nothing" in console.get("/console/people?person=a/b@example.com").text
    assert "Nothing has been decided" in console.get("/console/campaigns/c/decisions").text


def test_recent_decisions_are_the_newest_across_batches_and_single_ones(engine, clock):
    chosen = campaign(engine)
    for batch in "abc":
        clock.advance(hours=10)
        chosen.decide_batch(pl.DataFrame({"person": [f"{batch}{i}" for i in range(3)]}))
    clock.advance(minutes=1)
    single = chosen.decide("single")
    recent = chosen.recent_decisions(5)
    assert [person[0] for person in recent["person"]] == list("scccb")
    assert recent.row(0, named=True)["decision"] == single.id
