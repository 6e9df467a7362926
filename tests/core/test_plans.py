import json
import time
from collections import Counter
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labd.core.conditions import RigShape, design
from labd.core.documents import read_document
from labd.core.errors import InvalidError, LabdError, TooLargeError
from labd.core.factors import RESERVED
from labd.core.plans import parse_plan
from labd.core.setpoints import setpoint_of
from labd.core.settings import Reference
from labd.store.columns import TABLES, schema_of

RIG = RigShape(["lamp"], {"cam": 15600}, True, Reference())


def laid_out(text, rig=RIG, seed=1):
    return design(parse_plan(read_document(text if isinstance(text, bytes) else text.encode())), rig, seed)


def values(text, rig=RIG):
    return [condition.values for condition in laid_out(text, rig).conditions]


def test_a_grid_is_the_product_and_held_factors_are_recorded():
    held = {"cam.exposure_us": 15600}
    assert values("sweep: {color: [blue, 2700K], level: [25, 50]}") == [
        {"color": "blue", "level": 25, "paper_hue": 248, **held},
        {"color": "blue", "level": 50, "paper_hue": 248, **held},
        {"color": "2700K", "level": 25, **held},
        {"color": "2700K", "level": 50, **held},
    ]
    assert values("sweep: {hue: 120}") == [{"hue": 120, "saturation": 100, "level": 60, **held}]
    assert values("sweep: {lux: 15}") == [{"lux": 15, "color": "warm-white", "paper_hue": 43, **held}]


def test_ranges_presets_and_paper_hues_are_written_out():
    assert [v["lux"] for v in values("sweep: {lux: {from: 4, to: 64, count: 5, scale: log}}")] == [4, 8, 16, 32, 64]
    assert [v["level"] for v in values("sweep: {level: [5, {from: 20, to: 40, count: 3}]}")] == [5, 20, 30, 40]
    assert len(values("sweep: {color: presets}")) == 20
    assert [v["color"] for v in values("sweep: {paper_hue: [9, 132]}")] == ["saturated-red", "cool-white"]


CLEAN = "name: n\nsweep:\n  color: [warm-white, 2700K]\n  level: [0, 50]\nmanual:\n  patch: ['no']\nstart_at: '22:00'\n"


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("'22:00'", "22:00"),
        CLEAN.replace("'22:00'", "10 pm"),
        CLEAN.replace("'22:00'", "22.00"),
        CLEAN.replace("'no'", "no"),
        CLEAN.replace("[0, 50]", "[off, 50%]"),
        CLEAN.replace("[0, 50]", "['0', 050]"),
        CLEAN.replace("warm-white", "Warm White").replace("2700K", "2700 k"),
        CLEAN.replace("color", "Colour").replace("start_at", "Start At"),
        CLEAN.replace("level", "lamp.level"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n# a title\n\n{CLEAN}detectors:\n...\n",
        json.dumps(read_document(CLEAN.encode()), indent="\t"),
    ],
)
def test_a_plan_as_people_type_it_means_the_same(typed):
    assert laid_out(typed) == laid_out(CLEAN)
    assert parse_plan(read_document(typed if isinstance(typed, bytes) else typed.encode())).start_at == "22:00:00"


def test_json_keeps_an_escaped_emoji():
    assert read_document(json.dumps({"name": "🌙"}).encode()) == {"name": "🌙"}


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("sweep: {}\nrepeat: 2", ['"repeat"', 'did you mean "repeats"']),
        ("sweep: {colr: blue}", ["sweep.colr", 'did you mean "color"']),
        ("sweep: {brightness: 5}", ["sweep.brightness", 'did you mean "level"']),
        ("sweep: {color: [warm-wite]}", ["sweep.color", 'did you mean "warm-white"']),
        ("sweep: {color: 2700}", ['"2700K"']),
        ("sweep: {level: [120]}", ["sweep.level", "0 to 100"]),
        ("sweep: {level: [0.25, 0.5, 1]}", ["percent"]),
        ("sweep:\n  level: 25, 50", ["[25, 50]"]),
        ("sweep: {level: [50, 50.0]}", ["twice", "repeats"]),
        ("sweep: {level: []}", ["no value"]),
        ("sweep: {level: 50, lux: 10}", ["only one"]),
        ("sweep: {hue: 10, color: blue}", ["either"]),
        ("sweep: {saturation: 10}", ["needs hue"]),
        ("sweep: {paper_hue: 130}", ["did you mean 132"]),
        ("sweep: {}\ncameras: [kam]", ["cameras", 'did you mean "cam"']),
        ("sweep: {}\norder: random", ["order", "shuffled"]),
        ("sweep: {}\nframes: 0", ["frames", "1"]),
        ("sweep: {}\nstart_at: 01/02/2027 10:00", ["start_at", "2027-03-01"]),
        ("sweep: {level: 5}\nsweep: {level: 9}", ["line 2", "twice"]),
        ("sweep: {level: 5}\nconditions: [{level: 9}]", ["level", "keep one"]),
        ("conditions: [{level: 60}, {color: warm-white}]", ["twice"]),
        ("manual: {patch: [local, Local]}", ["twice"]),
        ("manual: {confidence: [a]}", ["column"]),
        ("manual: {level: [5]}", ['under "sweep"']),
        ("kind: medai", ['did you mean "media"']),
        ("files: [a.jpg]", ["kind: media"]),
        ("name: x", ['"sweep"']),
        ("sweep:\n\tlevel: 5", ["line 2", "tabs"]),
        ("- a", ["fields"]),
        ("name: !!python/object/apply:os.getpid []", ["tags"]),
        ("name: caf\xe9".encode("cp1252"), ["UTF-8"]),
    ],
)
def test_a_bad_plan_is_refused_with_its_field_and_the_remedy(typed, words):
    with pytest.raises(InvalidError) as refusal:
        laid_out(typed)
    assert [word for word in words if word not in str(refusal.value)] == []


@pytest.mark.parametrize(
    "typed",
    [
        "name: " + "[" * 50 + "]" * 50,
        "a: &a [x, x]\n" + "".join(f"k{n}: &a [*a, *a, *a]\n" for n in range(40)),
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)),
        "name: " + "x" * 5_000_000,
        "sweep: {level: {from: 2, to: 99, count: 9000}, hue: {from: 0, to: 359, count: 9000}}",
        "sweep: {level: [" + "{from: 2, to: 99, count: 9000}," * 9000 + "]}",
        "sweep: {color: presets}\nrepeats: 6000",
    ],
    ids=range(7),
)
def test_a_plan_past_a_limit_is_refused_at_once(typed):
    began = time.thread_time()
    with pytest.raises(TooLargeError):
        laid_out(typed)
    assert time.thread_time() - began < 3


@given(levels=st.integers(2, 8), repeats=st.integers(1, 4), placements=st.integers(1, 3), seed=st.integers(0, 99))
def test_every_condition_comes_once_per_repeat_and_a_person_once_per_placement(levels, repeats, placements, seed):
    text = f"sweep: {{level: {{from: 10, to: 90, count: {levels}}}}}\nmanual: {{patch: [a, b]}}\n"
    made = laid_out(text + f"repeats: {repeats}\nplacements: {placements}", seed=seed)
    assert [step.number for step in made.steps] == list(range(1, levels * 2 * repeats * placements + 1))
    assert set(Counter((step.condition, step.repeat, step.placement) for step in made.steps).values()) == {1}
    blocks = [(step.setup, made.conditions[step.condition].setup["patch"]) for step in made.steps]
    assert blocks == sorted(blocks)
    assert [patch for _, patch in dict.fromkeys(blocks)] == ["a", "b"] * placements


def test_the_order_follows_the_seed_unless_it_is_listed():
    def order(seed, extra=""):
        return [step.condition for step in laid_out(f"sweep: {{color: presets}}\n{extra}", seed=seed).steps]

    assert order(1) == order(1) != order(2)
    assert order(1, "order: listed") == list(range(20))


def test_the_bare_scene_is_set_up_once_whatever_sizes_the_patch_has():
    setups = [condition.setup for condition in laid_out("manual: {patch: [None, p], size: [5, 7]}").conditions]
    assert setups == [{"patch": "none"}, {"patch": "p", "size": 5}, {"patch": "p", "size": 7}]


def test_with_no_light_to_command_its_factors_fall_to_the_person():
    made = laid_out("sweep: {lux: [5, 9], exposure_us: [500, 1000]}", RigShape([], {"cam": 1}, True, Reference()))
    assert [(step.setup, made.conditions[step.condition].setup) for step in made.steps] == [
        *[(1, {"lux": 5})] * 2,
        *[(2, {"lux": 9})] * 2,
    ]


def test_a_second_light_is_off_unless_the_condition_names_it():
    rig = RigShape(["lamp", "fill"], {"cam": 1}, False, Reference())
    conditions = values("conditions: [{level: 20}, {fill.color: blue}]", rig)
    assert [[lamp.level for lamp in setpoint_of(each, rig.lights).lamps] for each in conditions] == [[20, 0], [60, 60]]


def test_no_factor_can_take_a_fixed_columns_name():
    assert {name for table in TABLES for name in schema_of(table, {}, ZoneInfo("UTC"))[0].names} <= RESERVED


KEYS = st.sampled_from("sweep conditions manual level color lux hue x y from to count frames start_at patch".split())  # noqa: SIM905
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 400) | st.floats(-1, 400) | st.sampled_from(["blue", "presets", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.sampled_from(["sweep", "manual", "conditions"]), st.dictionaries(KEYS, JUNK, max_size=3))
def test_any_document_gives_steps_or_a_refusal(section, entry):
    try:
        made = laid_out(json.dumps({section: [entry] if section == "conditions" else entry}))
    except LabdError as error:
        assert str(error)
    else:
        assert all(setpoint_of(made.conditions[step.condition].values, ["lamp"]).lamps for step in made.steps)
