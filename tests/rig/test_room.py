"""A room that has become brighter, on a rig with no lux sensor."""

import numpy as np
import pytest

from labd.rig.calibration import Calibration
from labd.rig.flaws import StallError
from labd.rig.looks import COLUMNS, ROWS, Look
from labd.rig.references import Baseline, earlier_room, require_same_room
from labd.rig.verdicts import Tolerance

TOLERANCE = Tolerance(0.015, 0)
SCENE = np.random.default_rng(0).uniform(0.3, 1, (ROWS, COLUMNS, 3))


def look(lux, scene=SCENE):
    return Look({"cam": (255 * (scene * lux / 60) ** (1 / 2.2)).astype(np.float32)}, None)


CALIBRATION = Calibration(1, "lamp", {}, look(2 + 15), look(2), {}, {})


def test_a_brighter_room_stalls_the_run_and_says_which_remedy_fits():
    earlier_in_run = Baseline(look(2 + 15), look(2), {}, False)
    for previous, remedy in ((None, "when calibrated.* calibrate again"), (earlier_in_run, "this run.* redo this")):
        with pytest.raises(StallError, match=remedy):
            require_same_room(look(3), look(3 + 15), earlier_room(previous, CALIBRATION, None), TOLERANCE)


def test_neither_a_paler_scene_nor_a_darker_room_is_a_brighter_room():
    earlier = earlier_room(None, CALIBRATION, None)
    require_same_room(look(2, 2 * SCENE), look(2 + 15, 2 * SCENE), earlier, TOLERANCE)
    require_same_room(look(1), look(1 + 15), earlier, TOLERANCE)


def test_a_run_at_another_level_is_held_against_the_calibrations_look_at_that_level():
    require_same_room(look(2), look(2 + 8), earlier_room(None, CALIBRATION, look(2 + 8)), TOLERANCE)
    with pytest.raises(StallError, match="room light"):
        require_same_room(look(4), look(4 + 30), earlier_room(None, CALIBRATION, look(2 + 30)), TOLERANCE)
