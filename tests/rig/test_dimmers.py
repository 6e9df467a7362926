import pytest
from hypothesis import given
from hypothesis import strategies as st

from labd.rig.commands import check_level
from labd.rig.lux import chance_of_a_miss
from labd.sim.photometry import dimmer_level


@given(st.floats(0.001, 100) | st.integers(1, 100))
def test_a_level_gives_the_same_light_in_100_steps_as_in_254_or_is_refused(level):
    check_level(level, 254)
    if dimmer_level(max(1, round(level))) == dimmer_level(level):
        check_level(level, 100)
    else:
        with pytest.raises(ValueError, match=f"use .*{max(1, round(level))}"):
            check_level(level, 100)


def test_a_miss_is_foretold_where_the_sensors_counts_or_the_dimmers_steps_make_one_likely():
    count = 1 / 1.2
    assert chance_of_a_miss(10, count, 254) < 0.02  # 4 % either way still reads 10.0.
    assert chance_of_a_miss(6.25, count, 254) == 0  # Either of two counts will do.
    assert chance_of_a_miss(45, 0.054, 254) == 0
    assert 0 < chance_of_a_miss(45, count, 254) < chance_of_a_miss(45, count, 100) < 1  # 1 % away is another count.
