"""Small tables, whose results are worked out beside them."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from labd.analysis.camouflage import Assessment, crossing, heat
from labd.core.errors import ConflictError, InvalidError

SCORES = {
    ("wood", "mean"): {20: [0, 0], 40: [0.5, 0.7, 0], 80: [0.9, 0.9]},
    ("wood", "1/f"): {20: [0, 0], 40: [0.1, 0.2, 0.3], 80: [0.4, 0.5]},
    ("town", "mean"): {40: [0.9], 80: [0.7], 160: [1]},
    ("town", "1/f"): {40: [0.8], 80: [1], 160: [0]},
}


def assessed(scores=SCORES):
    rows = [
        {"background": background, "pattern": pattern, "height": height, "y": height, "x": x, "confidence": confidence}
        for (background, pattern), own in scores.items()
        for height, row in own.items()
        for x, confidence in enumerate(row)
    ]
    objects = pd.DataFrame(rows).assign(detector="d", colors_from="wood", shading="no", frame=range(len(rows)))
    return Assessment(SimpleNamespace(id=1, simulated=True), objects, [], 0.0001, 0.3, bytes)


def test_a_height_has_its_mean_with_misses_its_spread_and_its_share_of_hits():
    [row] = assessed().heights().query("background == 'wood' and pattern == 'mean' and height == 40").to_dict("records")
    assert [row[name] for name in ("places", "mean", "std", "detection_rate")] == pytest.approx(
        [3, 0.4, (0.26 / 2) ** 0.5, 2 / 3]
    )
    assert row["simulated"]


def test_the_height_of_80_percent_is_interpolated_bounded_or_absent():
    found = assessed().reach().set_index(["background", "pattern"])[["height", "reached", "stays"]]
    assert found.loc["wood", "mean"].tolist() == [pytest.approx(72), "between rows", True]
    assert found.loc["town", "mean"].tolist() == [40, "at the smallest", False]
    assert found.loc["wood", "1/f"].tolist() == [pytest.approx(np.nan, nan_ok=True), "never", False]
    assert crossing(pd.Series([10, 20, 30, 40]), pd.Series([0, 1, 0, 1]), 0.8)["height"] == 18
    with pytest.raises(InvalidError, match=r"write 0\.8"):
        assessed().reach(80)


def test_outfits_are_ranked_over_the_heights_that_all_backgrounds_have():
    found = assessed().ranking()
    assert found[["background", "pattern", "rank", "matching"]].to_numpy().tolist() == [
        ["town", "mean", 1, False],
        ["town", "1/f", 2, False],
        ["wood", "1/f", 1, True],
        ["wood", "mean", 2, True],
    ]
    assert found["mean"].tolist() == pytest.approx([0.8, 0.9, 0.3, 0.6])
    assert found.overall.tolist() == pytest.approx([0.7, 0.6, 0.6, 0.7])
    assert (found.overall_rank.tolist(), found.height_from[0], found.height_to[0]) == ([2, 1, 1, 2], 40, 80)


@pytest.mark.parametrize("town", [{100: [1], 200: [1]}, {10: [1], 200: [1]}], ids=["apart", "astride"])
def test_backgrounds_with_no_heights_in_common_are_not_ranked(town):
    with pytest.raises(ConflictError, match="wood 20 to 80 px"):
        assessed({("wood", "mean"): SCORES["wood", "mean"], ("town", "mean"): town}).ranking()


def test_hiding_places_are_the_lowest_of_their_own_height_and_ties_are_told():
    found = assessed().hiding_places(1).query("background == 'wood' and pattern == 'mean'")
    assert found[["height", "x", "confidence", "tied"]].to_numpy().tolist() == [
        [20, 0, 0, 2],
        [40, 2, 0, 1],
        [80, 0, 0.9, 2],
    ]


def test_a_pixel_is_the_mean_of_the_bodies_that_cover_it_and_not_of_their_boxes():
    body = Image.fromarray(np.uint8([[255, 0], [255, 255]]))
    objects = pd.DataFrame({"x1": [0, 1], "y1": 0, "x2": [2, 3], "y2": 2, "confidence": [0.8, 0]})
    np.testing.assert_allclose(heat(objects, body, (2, 4)), [[0.8, 0, np.nan, np.nan], [0.8, 0.4, 0, np.nan]])


def test_a_heat_map_of_several_series_is_refused():
    with pytest.raises(InvalidError, match="background varies; choose among wood, town"):
        assessed().heat_map()
