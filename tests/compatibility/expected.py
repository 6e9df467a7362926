"""The deliberate differences between the released code's responses and today's, for the same store.

Each function changes a copy of the record, using only what the record holds. Any other difference fails the tests.
"""

import copy
import statistics
from collections import defaultdict

from statsmodels.stats.weightstats import CompareMeans, DescrStatsW

from tests.compatibility.record import Responses

FLOAT32_RESOLUTION = 1e-7
"""Units whose standard error is smaller count as equal."""


class Matching:
    """Equal to any value for which `predicate` is true."""

    def __init__(self, description, predicate):
        self._description = description
        self._predicate = predicate

    def __eq__(self, value):
        return self._predicate(value)

    def __repr__(self):
        return f"<{self._description}>"


FRACTION = Matching("a number from 0 to 1", lambda value: isinstance(value, float) and 0 <= value <= 1)


def build_expected_responses(record):
    expected = Responses(copy.deepcopy(record.responses.by_path))
    restore_run_with_cancelled_rescore(expected, record.before_rescore)
    rename_reserved_factor(expected)
    correct_swapped_names(expected)
    add_segments(expected)
    supersede_unchecked_trials(expected)
    add_class_precision(expected)
    update_intervals(expected)
    for name in ("nudged", "cancelled", "paused physical"):
        summarize_by_segment(expected, expected.get_run(name))
    update_pooled_summaries(expected)
    order_detectors_by_request(expected)
    return expected


def restore_run_with_cancelled_rescore(expected, before_rescore):
    run = expected.get_run("cancelled rescore")
    assert run["state"] == "cancelled"
    assert expected.by_path[f"/v1/tables/detections?run={run['id']}"]["status"] == 409
    expected.by_path.update(copy.deepcopy(before_rescore.by_path))
    # The rescore overwrote the original `finished_at`, and the event of that transition has nearly the same time.
    [event] = [event for event in expected.get_body(f"/v1/runs/{run['id']}/events") if event["kind"] == "completed"]
    expected.get_run("cancelled rescore")["finished_at"] = event["at"]


def rename_reserved_factor(expected):
    """A factor with the name of a new column gets the suffix `_factor`."""
    for rows in expected.list_tables(expected.get_run("media")["id"]):
        for row in rows:
            row["segment_factor"] = row.pop("segment")


def correct_swapped_names(expected):
    """The released counterpart has the weak detector's results under the name `strong`, and the reverse."""
    run_id = expected.get_run("swapped counterpart")["id"]
    means = defaultdict(float)
    for row in expected.get_rows("summaries", run_id):
        means[row["detector"]] += row["mean"]
    assert means["weak"] > means["strong"]
    for rows in expected.list_tables(run_id):
        for row in rows:
            if "detector" in row:
                row["detector"] = {"strong": "weak", "weak": "strong"}[row["detector"]]
    expected.get_rows("summaries", run_id).sort(key=lambda row: (row["physical.level"], row["detector"]))


def add_segments(expected):
    """A run on the rig is in segment 1 until the camera moves, and a counterpart is in the segment that it imitates."""
    nudged = expected.get_run("nudged")
    references = sorted({row["reference"] for row in expected.get_rows("trials", nudged["id"])})
    assert len(references) == 2
    segments_by_frame = {}
    for run in expected.list_runs():
        for rows in expected.list_tables(run["id"]):
            for row in rows:
                row["segment"] = 1 if run["kind"] in {"physical", "calibration"} else None
                if run is nudged and row.get("trial", 0) >= references[1]:
                    row["segment"] = 2
        frames = expected.get_rows("frames", run["id"])
        segments_by_frame.update({row["frame"]: row["segment"] for row in frames})
        if frames and "imitate" in run["plan"]:
            [segment] = {segments_by_frame[row["imitates_frame"]] for row in frames}
            for rows in expected.list_tables(run["id"]):
                for row in rows:
                    row["segment"] = segment
    released_message = nudged["message"]
    nudged["message"] = Matching(
        "the released message, then the cause", lambda text: text.startswith(released_message) and "moved" in text
    )


def list_unchecked_trials(expected, run_id):
    checks = expected.get_body(f"/v1/tables/trials?run={run_id}&role=reference&role=check")
    last_check = max(row["trial"] for row in checks if row["status"] == "ok")
    return [row for row in expected.get_rows("trials", run_id) if row["status"] == "ok" and row["trial"] > last_check]


def supersede_unchecked_trials(expected):
    """The trials after a cancelled run's last check are no longer `ok`. Each has one frame and one detector."""
    run = expected.get_run("cancelled")
    unchecked = {row["trial"]: row for row in list_unchecked_trials(expected, run["id"])}
    assert unchecked
    for row in unchecked.values():
        row["status"] = "superseded"
        row["reason"] = Matching("the missing check", lambda text: "no closing check" in text)
    for table in ("frames", "detections", "classes", "objects", "frame_metrics"):
        rows = expected.get_rows(table, run["id"])
        rows[:] = [row for row in rows if row["trial"] not in unchecked]
    for count in ("steps_ok", "scorings", "scorings_done"):
        run["progress"][count] -= len(unchecked)


def select_condition_rows(expected, table, summary):
    """Return the rows of `table` that have the factors, segment, camera, detector and object of the row `summary`."""
    results = {"lux_measured", "lux_uncorrected", "map50", "map"}
    rows = expected.get_rows(table, summary["run"])
    return [row for row in rows if all(row[key] == summary[key] for key in (row.keys() & summary.keys()) - results)]


def set_map_columns(summary, frame_metrics):
    """Pooled mAP is known from the frames' own only where they agree."""
    for column in ("map50", "map"):
        values = [row[column] for row in frame_metrics]
        summary[column] = values[0] if len(set(values)) == 1 else FRACTION
        summary[f"{column}_std"] = statistics.stdev(values) if len(values) > 1 else None


def add_class_precision(expected):
    """In a run with a target, `map50` and `map` now cover all classes, and their old values are `ap50` and `ap`."""
    for run in expected.list_runs():
        rows = expected.get_rows("summaries", run["id"])
        has_target = any(row.get("target") for row in rows)
        has_one_class = len({row["label"] for row in rows}) == 1
        for row in rows:
            for new_column, old_column in (("ap50", "map50"), ("ap", "map")):
                is_known = has_target or has_one_class or row[old_column] is None
                row[new_column] = row[old_column] if is_known else FRACTION
            if has_target:
                set_map_columns(row, select_condition_rows(expected, "frame_metrics", row))


def update_intervals(expected):
    """Equal units give no interval, and a verdict needs an interval of the noise's mean minus the patch's."""
    for run in expected.list_runs():
        for row in expected.get_rows("summaries", run["id"]):
            row.update(control_ci_low=None, control_ci_high=None)
            if row["ci_low"] == row["ci_high"]:
                row.update(ci_low=None, ci_high=None)
            if row["control"] and row["units"] == 1:
                row["control"] = "inconclusive"
            elif row["control"]:
                noise = select_condition_rows(expected, "objects", row | {"patch": "noise-7cm"})
                patch = select_condition_rows(expected, "objects", row)
                low, high = compute_welch_interval(noise, patch)
                row.update(control_ci_low=low, control_ci_high=high)
                row["control"] = "effective" if low >= 0.3 else "inconclusive"


def compute_welch_interval(first_rows, second_rows):
    samples = [DescrStatsW([row["confidence"] for row in rows]) for rows in (first_rows, second_rows)]
    return CompareMeans(*samples).tconfint_diff(usevar="unequal")


def summarize_by_segment(expected, run):
    """Replace the pooled summaries of a sweep with one frame per repeat. A paused run's unchecked trial is left out."""
    unchecked = {row["trial"] for row in list_unchecked_trials(expected, run["id"])}
    pooled_rows = expected.get_rows("summaries", run["id"])
    segments = sorted({row["segment"] for row in expected.get_rows("frames", run["id"])})
    summaries = [row | {"segment": segment} for segment in segments for row in pooled_rows]
    for summary in summaries:
        objects, frame_metrics = (
            [row for row in select_condition_rows(expected, table, summary) if row["trial"] not in unchecked]
            for table in ("objects", "frame_metrics")
        )
        confidences = [row["confidence"] for row in objects]
        sample = DescrStatsW(confidences)
        low, high = sample.tconfint_mean() if sample.std_mean >= FLOAT32_RESOLUTION else (None, None)
        summary.update(
            frames=len(objects),
            units=len(objects),
            mean=statistics.mean(confidences),
            std=statistics.stdev(confidences),
            ci_low=low,
            ci_high=high,
            detection_rate=statistics.fmean(confidence > 0 for confidence in confidences),
            lux_measured=statistics.mean(row["lux_measured"] for row in objects),
        )
        set_map_columns(summary, frame_metrics)
    pooled_rows[:] = summaries


def update_pooled_summaries(expected):
    """A pooled `lux_uncorrected` is true if it is for any trial, where the released code took the first."""
    run_id = expected.get_run("capture")["id"]
    trials = expected.get_rows("trials", run_id)
    for row in expected.get_body(f"/v1/tables/summaries?run={run_id}&by=level"):
        row.update(ap50=None, ap=None, control_ci_low=None, control_ci_high=None)
        row["lux_uncorrected"] = any(trial["lux_uncorrected"] for trial in trials if trial["level"] == row["level"])


def order_detectors_by_request(expected):
    """A run's provenance lists its detectors in the plan's order, where the released order depended on the database."""
    detectors = expected.get_run("two detectors")["provenance"]["detectors"]
    detectors.sort(key=lambda detector: ["weak.weights", "strong.weights"].index(detector["model"]))
