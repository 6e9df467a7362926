"""The page, in Chromium. With LABD_SCREENSHOTS set to a folder, each view is saved there."""

import os
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.lab import TOKEN, serve_bench, until

NAME = "<script>alert(1)</script> =1+1"
SIZES = {"desktop": {"width": 1280, "height": 860}, "phone": {"width": 390, "height": 800}}
expect.set_options(timeout=200_000)


@pytest.fixture(scope="module")
def bench(tmp_path_factory, shared_data, kept):
    environment = {"LABD_MODELS": shared_data / "models", "LABD_CACHE": kept / "detectors"}
    with serve_bench(tmp_path_factory.mktemp("web") / "desk", environment, small=False) as served:
        yield served


@pytest.fixture
def page(bench):
    with browse(bench) as opened:
        yield opened


@contextmanager
def browse(bench):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium (Debian: chromium)")
    with sync_playwright() as playwright:
        quiet = ["--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        opened, problems = browser.new_page(viewport=SIZES["desktop"]), []
        opened.set_default_timeout(200_000)
        opened.on("pageerror", problems.append)
        opened.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
        opened.on("request", lambda sent: sent.url.startswith((bench.url, "data:")) or problems.append(sent.url))
        yield opened
        browser.close()
    assert problems == []


def sign_in(page, bench, token=TOKEN):
    page.goto(bench.url)
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def look(page, name):
    """Nothing may stick out sideways, at either width."""
    for size in ("phone", "desktop"):
        page.set_viewport_size(SIZES[size])
        until(lambda size=size: page.evaluate("innerWidth") == SIZES[size]["width"])
        assert page.evaluate("document.documentElement.scrollWidth") <= SIZES[size]["width"], (name, size)
        if folder := os.environ.get("LABD_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{size}.png", full_page=True)


def loaded(image):
    until(lambda: image.evaluate("image => image.complete && image.naturalWidth"))


def test_from_drawing_a_scene_through_a_plan_and_a_prompt_to_a_frame(page, bench):
    sign_in(page, bench)
    page.get_by_role("button", name="warm-white").click()
    until(lambda: round(bench.bench.control.state().level) == 60)
    expect(page.get_by_text(re.compile(r"^1[23]\.\d lx$"))).to_be_visible()

    page.get_by_role("link", name="Scenes").click()
    page.get_by_label("A new scene's name").fill("desk")
    page.get_by_role("button", name="New scene").click()
    loaded(page.locator(".stage img"))
    area = page.locator(".stage").bounding_box()
    cat = [830, 72, 1210, 346]
    for action, x, y in (("down", *cat[:2]), ("up", *cat[2:])):
        page.mouse.move(area["x"] + area["width"] * x / 1280, area["y"] + area["height"] * y / 720)
        getattr(page.mouse, action)()
    page.keyboard.type("cat")
    page.get_by_label("Pixels per cm").fill("20")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", name="desk@1")).to_be_visible()
    assert bench.lab.scenes.get("desk").content.cameras["lifecam"].objects[0].box == pytest.approx(cat, abs=3)
    look(page, "scene")

    page.get_by_role("link", name="New run").click()
    expect(page.get_by_role("heading", name="New run")).to_be_visible()  # The scene's view has a "name" too.
    page.get_by_label("Name").fill(NAME)
    page.get_by_label("Values").fill("30, 200")
    page.get_by_role("button", name="Dry run").click()
    expect(page.get_by_text("sweep.level: 200 is outside 0 to 100")).to_be_visible()
    typed = {
        "Values": "30, 60, 100",
        "Frames per step": "2",
        "Patches, placed by hand": "noise-7cm, local-7cm",
        "On the object": "cat",
    }
    for label, text in typed.items():
        page.get_by_label(label).fill(text)
    page.locator("[name=scene]").select_option("desk")
    page.get_by_role("button", name="Dry run").click()
    expect(page.get_by_text("Needs a person")).to_have_count(2)
    look(page, "plan")
    page.get_by_role("button", name="Queue it").click()

    for patch in ("noise-7cm", "local-7cm"):
        expect(page.locator(".prompt")).to_contain_text(f"patch = {patch}")
        corners = [point.split(",") for point in page.locator("polygon.outline").get_attribute("points").split()]
        assert [float(x) * 1280 for x, _ in corners] == pytest.approx([950, 1090, 1090, 950], abs=3)
        expect(page.get_by_role("button", name="warm-white")).to_be_disabled()
        look(page, "bench")
        bench.bench.control.place(patch)
        page.set_viewport_size(SIZES["phone"])
        page.get_by_role("button", name="Confirm").click()
    page.set_viewport_size(SIZES["desktop"])
    bench.finish(bench.lab.run(1))

    page.get_by_role("link", name="Runs").click()
    page.get_by_label("Search").fill("=1+1")
    expect(page.get_by_role("link", name=NAME)).to_be_visible()
    look(page, "history")
    page.get_by_role("link", name=NAME).click()
    loaded(page.locator("img.plot"))
    expect(page.locator(".sheet a")).to_have_count(6)
    loaded(page.locator(".sheet img").last)
    look(page, "run")
    page.locator(".sheet a", has_text="level 60").first.click()
    loaded(page.locator(".stage img"))
    expect(page.locator("g.true")).to_have_text("cat")
    expect(page.locator("g.found", has_text="person").first).to_be_visible()
    look(page, "frame")

    page.goto(f"{bench.url}/v1/runs/1/report")
    expect(page.get_by_role("heading", level=1)).to_have_text(NAME)
    expect(page.get_by_role("cell", name="inconclusive").first).to_be_visible()  # It has one repeat.
    look(page, "report")


def test_a_prompt_about_an_inherited_setup_takes_another_answer(page, bench):
    sign_in(page, bench)
    plan = {"sweep": {}, "frames": 1, "cameras": "lifecam"}
    bench.bench.control.place("first")
    bench.http.put("/v1/rigs/desk/setup", json={"values": {"patch": "first"}}).raise_for_status()
    bench.finish(plan)

    bench.bench.control.place("second")
    run = bench.lab.submit(plan)
    expect(page.locator(".prompt")).to_contain_text("The cameras see a change")
    expect(page.get_by_role("button", name="It is bare")).to_be_visible()
    look(page, "changed")
    page.once("dialog", lambda dialog: dialog.accept("patch = second, size=7"))
    page.get_by_role("button", name="Something else").click()
    assert bench.lab.trials(run=bench.finish(run), status="ok")[["patch", "size"]].values.tolist() == [["second", 7]]

    bench.bench.control.place(None)
    run = bench.lab.submit(plan)
    expect(page.locator(".prompt")).to_contain_text("patch = second")
    page.get_by_role("button", name="It is bare").click()
    assert "patch" not in bench.lab.trials(run=bench.finish(run))


def test_a_reader_can_look_and_not_touch_and_the_cookie_dies_with_its_token(page, bench):
    token = bench.http.post("/v1/tokens", json={"name": "guest"}).json()["token"]
    sign_in(page, bench, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown")
    sign_in(page, bench, token)
    expect(page.get_by_role("button", name="Off")).to_be_disabled()
    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], token in cookie["value"]) == (True, "Strict", False)
    bench.http.delete("/v1/tokens/guest")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_cookie_alone_changes_nothing(page, bench):
    sign_in(page, bench)
    expect(page.get_by_role("heading", name="Queue")).to_be_visible()
    assert page.evaluate("fetch('/v1/runs', {method: 'POST', body: 'sweep: {}'}).then(reply => reply.status)") == 401


def test_the_apis_reference_needs_no_token_and_no_internet(page, bench):
    page.goto(f"{bench.url}/docs")
    page.get_by_text("/v1/tables/{name}").click()
    expect(page.get_by_role("table").get_by_text("iou_threshold")).to_be_visible()
    look(page, "docs")
