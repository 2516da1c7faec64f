"""What is wrong with a campaign's data or model, and what to do about it."""

from collections.abc import Iterator

import polars as pl

from befit.campaigns.ledger import Ledger, candidates
from befit.campaigns.live import load_revision
from befit.campaigns.training import lake_stamp
from befit.errors import suggest
from befit.measure import groups
from befit.measure.sums import UNKNOWN
from befit.people.identity import Identities
from befit.policy import credit
from befit.policy.choosing import CONTROL, GROUPS, HOLDOUT
from befit.present import Notice
from befit.present.numbers import amount, counted, day, moment
from befit.reports.results import Results
from befit.spec.offers import COMPLETED
from befit.spec.time import DAY, HOUR
from befit.store import decisions, events, models, reports, specs
from befit.store.decisions import ALWAYS

_SAMPLED_EVENTS = 1_000
_MISSED = 10  # conversions that were due, before their absence is remarked on
_MISMATCH = 4  # standard errors: chance seldom gets there, even with daily looks
_STALE = 2 * DAY
_LEVELS = ("problem", "warning", "info")


def diagnose(ledger: Ledger, results: Results) -> list[Notice]:
    if not results.decisions:
        return []
    found = [*_events(ledger, results), *_groups(results), *_model(results), *_data(results)]
    return gravest_first([*found, *_lake(ledger)])


def gravest_first(notices: list[Notice]) -> list[Notice]:
    return sorted(notices, key=lambda notice: _LEVELS.index(notice.level))


def _events(ledger: Ledger, results: Results) -> Iterator[Notice]:
    goal, between = ledger.goal, ALWAYS
    if not ledger.chunks or goal.event == COMPLETED:  # which is derived, never tracked
        return
    first, last = min(c.first_at for c in ledger.chunks), max(c.last_at for c in ledger.chunks)
    if results.conversions:
        between = first, last + 3 * goal.horizon
    latest = reports.latest_events(ledger.db, goal.event, between, _SAMPLED_EVENTS)
    if latest.height:
        yield from _uncredited(ledger, results, latest)
        yield from _shared(ledger, latest)
        if results.conversions:
            yield from _stopped(ledger, results, latest["at"], last + goal.horizon)
    elif not results.conversions:
        names = events.names(ledger.db)
        hint = suggest(goal.event, names) if names else "No other event has either."
        yield Notice(
            "no_goal_events",
            f"No '{goal.event}' event has arrived, so nothing is being learnt. Load your events, "
            f"or check the spelling of the goal's event. {hint}",
            "problem" if results.closed or names else "info",
        )


def _uncredited(ledger: Ledger, results: Results, latest: pl.DataFrame) -> Iterator[Notice]:
    goal, live = ledger.goal, ledger.live
    wanted = credit.goal_events(latest, goal)
    if not wanted.height:
        yield Notice(
            "events_filtered_out",
            f"None of the latest '{goal.event}' events meets the goal's condition, {goal.where}. "
            "Check it against the events' properties.",
            "warning" if results.conversions else "problem",
        )
        return
    sample = f"of the latest {wanted.height:,} '{goal.event}' events"
    if lacking := wanted["value"].is_nan().sum():
        yield Notice(
            "events_without_value",
            f"{lacking:,} {sample} have no number as their '{goal.value}', and count as 0.",
            "problem" if lacking == wanted.height else "warning",
        )
    who = Identities(live.db, wanted["person"].unique())
    wanted, held = who.with_owner(wanted), candidates(live.db, live.row, who, ALWAYS)
    known = wanted.join(held, on="owner", how="semi")
    credited = credit.match(known, held, live.name, goal.horizon).height if known.height else 0
    strangers, outside = wanted.height - known.height, known.height - credited
    if strangers > known.height:
        yield Notice(
            "unmatched_ids",
            f"{strangers:,} {sample} have ids that match no decision. If they are from this "
            "campaign's people, use the same id in the list and in the events, or link the two.",
            "info" if known.height else "warning" if results.conversions else "problem",
        )
    if outside > credited:
        yield Notice(
            "events_outside_window",
            f"{outside:,} {sample} came before the person's decision or after its {goal.window} "
            "window, or are tagged for another campaign or send. They do not count. Check their "
            "time zone and their tags, or lengthen the window.",
            "info" if results.conversions else "problem",
        )


def _stopped(ledger: Ledger, results: Results, times: pl.Series, end: int) -> Iterator[Notice]:
    """Either later decisions have earned nothing, or a brisk flow of events ended all at once."""
    last, recent = times[0], times.head(30)
    cells = results.sums.cells.filter("closed")
    later = cells.filter(pl.col("first") > last)
    since = float(later["n"].sum())
    rate = results.conversions / max(results.decisions - since, 1)
    silent = not later["conversions"].sum() and since * rate >= _MISSED
    gap = min(end, ledger.now) - last
    cut_off = recent.n_unique() >= 10 and gap > max(DAY + HOUR, 20 * (last - recent[-1]))
    if silent or cut_off:
        yield Notice(
            "events_stop_early",
            f"'{ledger.goal.event}' events stop at {moment(last)}, although windows were open "
            "after that. Load the latest export, or check the tracking: until then, the rates "
            "here are too low.",
        )


def _shared(ledger: Ledger, latest: pl.DataFrame) -> Iterator[Notice]:
    db, event = ledger.db, ledger.goal.event
    tags = credit.properties(latest, ("campaign", "send", "decision"))
    if not tags.select(pl.all_horizontal(pl.all().is_null()).any()).item():
        return
    others = [
        f"'{row.name}'"
        for row in specs.campaigns(db)
        if row.id != ledger.live.id
        and load_revision(db, row.id, row.revision).spec.goal.event == event
        and decisions.has_any(db, row.id)
    ]
    if others:
        yield Notice(
            "shared_goal",
            f"'{event}' is also the goal of {', '.join(others[:5])}, and an untagged event counts "
            "in each campaign. Do not add up their conversions; to keep them apart, give events a "
            "'campaign' property.",
        )


def _lake(ledger: Ledger) -> Iterator[Notice]:
    if reports.has_outside_sums(ledger.db, ledger.live.id):
        yield Notice(
            "lake",
            "Decisions in a data lake are counted as of the last `befit report --spark`. They are "
            "not searched for who prefers what, and are not in any section on offers.",
            "info",
        )


def _groups(results: Results) -> Iterator[Notice]:
    written = {number: revision.spec for number, revision in results.revisions.items()}
    shares = {
        HOLDOUT: {number: spec.holdout for number, spec in written.items()},
        CONTROL: {n: spec.control.share if spec.control else 0.0 for n, spec in written.items()},
    }
    for group, by_revision in shares.items():
        seen, due, errors = groups.size_mismatch(results.sums, group, by_revision)
        if abs(errors) > _MISMATCH:
            yield Notice(
                "group_sizes",
                f"The {GROUPS[group]} has {seen:,} decisions where its share implies about "
                f"{due:,}. Something treats the groups differently before they are decided, such "
                "as a list of earlier recipients. Do not trust the lift until that is found.",
                "problem",
            )
    held, lift = results.by_group.get("holdout"), results.lifts.get("holdout")
    if held and lift and lift.low > 0 and not held["conversions"]:
        yield Notice(
            "silent_holdout",
            f"The holdout has no '{results.goal.event}' events. If they are recorded only through "
            "the message's links, the lift over the holdout is not real: track them for all.",
        )


def _model(results: Results) -> Iterator[Notice]:
    live = results.live
    last = models.last_training(live.db, live.id)
    if last and last.failure:
        text = f"The last training failed, so nothing new is being learnt: {last.failure}"
        yield Notice("training_failed", text, "problem")
    elif live.row.pinned and not (last and last.stamp == lake_stamp(live.row.model)):
        text = f"Model {live.row.model} was chosen by hand. Train this campaign to learn again."
        yield Notice("model_rolled_back", text, "info")
    elif not live.policy.model:
        if results.closed and results.conversions and len(live.variants) > 1:
            text = (
                "No model has been trained, so every variant is sent equally. Train the campaign."
            )
            yield Notice("never_trained", text)
    elif last and live.db.now() - last.at > _STALE:
        unseen = _decided_since(results, last.at - results.goal.horizon)
        if unseen:
            yield Notice(
                "stale_model",
                f"The model was last trained on {day(last.at)}, and {counted(unseen, 'window')} "
                "closed after that. Train the campaign, or run the server, which does so itself.",
            )


def _decided_since(results: Results, since: int) -> int:
    return int(results.treated.filter("closed", pl.col("first") > since)["n"].sum())


def _data(results: Results) -> Iterator[Notice]:
    cells = results.sums.cells
    if unknown := int(results.treated.filter(pl.col("source") == UNKNOWN)["n"].sum()):
        use = (
            "Their comparisons hold only if each send was split at random, so no winner is named."
            if results.trial.assumes_random
            else "They are counted, but left out of comparisons between variants."
        )
        yield Notice(
            "no_probabilities",
            f"{counted(unknown, 'past send')} came without probabilities. {use} If they were an "
            "A/B test, import them with a 'probability' column.",
            "warning" if results.trial.assumes_random else "info",
        )
    largest, squares = cells.select(pl.max("largest"), pl.sum("yy")).row(0)
    if results.goal.valued and results.conversions >= 20 and largest**2 > squares / 2:
        yield Notice(
            "large_outcome",
            f"One outcome of {amount(largest)} outweighs all the others, and keeps the ranges "
            "wide. If it is a mistake, exclude it with the goal's `where`; otherwise also compare "
            f"the variants on the yes/no metric '{results.goal.event}'.",
        )
