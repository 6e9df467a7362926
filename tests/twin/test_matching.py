from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms.v2 import functional

from labd.core.scoring import Source
from labd.core.twins import choose, scale_correction
from labd.imaging.tensors import to_pixels, to_tensor
from labd.twin.network import splits
from labd.worker.matching import brightness_gains, match
from labd_drivers.colors import PRESETS
from tests.twin import world

BASELINE = np.kron(np.random.default_rng(0).integers(20, 180, (16, 16, 3)), np.ones((16, 16, 1))).astype(np.uint8)


def changed(path, brightness=1.0, contrast=1.0, saturation=1.0, hue=0.0):
    image = functional.adjust_contrast(functional.adjust_brightness(to_tensor(BASELINE), brightness), contrast)
    image = functional.adjust_hue(functional.adjust_saturation(image, saturation), hue / 360)
    return Source(world.saved(path, to_pixels(image)))


@pytest.mark.parametrize("true", [(1.2, 0.8, 1.3, 170), (0.4, 1.4, 0.5, -75), (2.5, 0.6, 1, 20)])
def test_the_direct_fit_finds_the_changes_that_torchvision_made(tmp_path, true):
    [found] = match(changed(tmp_path / "a.png"), [changed(tmp_path / "b.png", *true)], "direct", 0)
    assert list(found.values())[:4] == pytest.approx(true, rel=0.02)
    assert found["mse"] < 1e-3


def test_the_network_learns_and_repeats_but_never_beats_the_direct_fit(tmp_path):
    baseline = changed(tmp_path / "a.png")
    targets = [changed(tmp_path / f"{index}.png", 0.5 + index / 6, saturation=1.2) for index in range(6)]
    state = torch.get_rng_state()
    early, late, again = (match(baseline, targets, "network", 1, epochs) for epochs in (1, 60, 60))
    assert late == again
    assert sum(each["mse"] for each in late) < 0.6 * sum(each["mse"] for each in early)
    assert all(best["mse"] <= own["mse"] for best, own in zip(match(baseline, targets, "direct", 1), late, strict=True))
    assert torch.equal(state, torch.get_rng_state())


def test_the_split_is_the_papers():
    assert Counter(splits(28, 3)) == {"train": 23, "validation": 4, "test": 1}
    assert all("train" in splits(count, 0) for count in range(1, 9))


def test_a_brightness_gain_allows_for_clipping(tmp_path):
    halves = np.array([[[50] * 3, [200] * 3]], np.uint8)
    gains = brightness_gains(Source(world.saved(tmp_path / "a.png", halves)), [62.5, 177.5])
    assert gains == pytest.approx([0.5, 2])


def test_the_scale_correction_takes_the_papers_lux_to_its_brightness():
    correction = scale_correction([4, 15, 15, 61], [68, 140, 150, 243])
    assert [correction(lux) for lux in (4, 15, 61, 90)] == pytest.approx([68, 145, 243, 243])


@given(st.lists(st.tuples(st.floats(0, 500), st.floats(0, 255)), min_size=1, max_size=20))
def test_the_scale_correction_never_falls(pairs):
    correction = scale_correction(*map(list, zip(*pairs, strict=True)))
    assert np.diff([correction(lux) for lux in np.linspace(0, 600, 50)]).min() >= -1e-9


def test_the_chosen_settings_span_the_levels_and_colours():
    grid = [{"color": color, "level": float(level)} for color in PRESETS for level in (0, 10, 40, 70, 100)]
    chosen = [grid[index] for index in choose(grid)]
    assert len(chosen) == 12
    assert Counter(each["level"] for each in chosen).items() >= {0: 1, 10: 1, 100: 1}.items()
    assert len({each["color"] for each in chosen if each["level"] == 70}) >= 8
    assert {"saturated-red", "blue", "lime"} <= {each["color"] for each in chosen}


@given(st.lists(st.tuples(st.sampled_from(list(PRESETS)), st.sampled_from(["level", "lux"]), st.integers(1, 5))))
def test_as_many_different_settings_are_chosen_as_there_is_room_for(rows):
    chosen = choose([{"color": color, name: 20.0 * amount} for color, name, amount in rows], 5)
    assert len({rows[index] for index in chosen}) == len(chosen) == min(len(set(rows)), 5)


def test_a_further_lamp_is_chosen_though_it_was_on_only_once():
    grid = [{"color": color, "level": 70.0, "fill.level": 0.0} for color in PRESETS]
    grid += [{"color": "warm-white", "level": level, "fill.level": 0.0} for level in (0.0, 20.0, 100.0)]
    grid.append({"color": "candlelight", "level": 70.0, "fill.level": 50.0})
    assert len(grid) - 1 in choose(grid)
