"""A participant's page, in Chromium. The script finds the target in screenshots, as an eye would.

With LABD_SCREENSHOTS set to a folder, each view is saved there.
"""

import io
import math
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.lab import TOKEN
from tests.observers.filled import CENTRES, PLAN, serve_filled

expect.set_options(timeout=200_000)
CLOCK = """
window.seen = {};
new MutationObserver(() => {
  const { phase } = document.body.dataset;
  const frames = (seen[phase] = []);
  requestAnimationFrame(function note(time) {
    frames.push(time);
    if (phase === "fixation" && document.body.dataset.phase === phase) requestAnimationFrame(note);
  });
}).observe(document, {subtree: true, attributeFilter: ["data-phase"]});
addEventListener("keydown", (event) => (seen.key = event.timeStamp));
"""
"""The time of each phase's first frame, and of all the cross's, however many a busy machine drops."""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serve_filled(tmp_path_factory.mktemp("study")) as started:
        yield started


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium (Debian: chromium)")
    with sync_playwright() as playwright:
        quiet = ["--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        launched = playwright.chromium.launch(executable_path=chromium, args=quiet)
        yield launched
        launched.close()


@pytest.fixture
def tab(browser, served):
    """Opens a link. No request may leave the daemon, carry a Referer, or have the secret in its address."""
    problems = []

    def open_link(link, size=(640, 360), screen=None, zoom=1):
        viewport, whole = ({"width": width, "height": height} for width, height in (size, screen or size))
        page = browser.new_page(viewport=viewport, screen=whole, device_scale_factor=zoom)
        page.set_default_timeout(60_000)
        page.add_init_script(CLOCK)

        def check(sent):
            if not sent.url.startswith(served.url) or sent.headers.get("referer") or "labd_" in sent.url:
                problems.append((sent.url, sent.headers))

        page.on("request", check)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
        page.goto(link)
        return page

    yield open_link
    for context in browser.contexts:
        context.close()
    assert problems == []


def look(page, name):
    shot = page.screenshot()
    if folder := os.environ.get("LABD_SCREENSHOTS"):
        Image.open(io.BytesIO(shot)).save(f"{folder}/study-{name}.png")
    return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB")).astype(int)


def reach(page, phase):
    page.wait_for_selector(f"body[data-phase={phase}]", state="attached")


def red(shot):
    return np.argwhere(shot[..., 0] - shot[..., 1] > 128)


def answer(page):
    """Clicks on the square, then 20 cm to its left or right. Returns where it was, in cm from the screen's centre."""
    reach(page, "search")
    shot = look(page, "search")
    page.keyboard.press("Space")
    reach(page, "locate")
    masked = look(page, "locate")
    assert (len(red(masked)), masked[100:200, 200:400].std() > 20) == (0, True)
    width = page.viewport_size["width"]
    y, x = (red(shot).mean(0) + 0.5) * width / shot.shape[1]
    page.mouse.click(x, y)
    reach(page, "conspicuity")
    assert red(look(page, "conspicuity")).tolist() == red(shot).tolist()
    seen = page.evaluate("seen")
    page.mouse.click(x + math.copysign(20, width / 2 - x) * width / 128, y)
    to_cm = 128 / width
    return {"x": x * to_cm - 64, "y": y * to_cm - 36, **seen}


def test_a_block_is_completed_with_mirrored_trials_a_closed_tab_and_another_zoom(served, tab):
    study = served.lab.studies.create(PLAN, stimuli=3, blocks=1)
    link = served.lab.studies.invite(study.id).link
    page = tab(link)
    expect(page.get_by_text("100 cm from the centre")).to_be_visible()
    look(page, "welcome")
    page.get_by_role("button", name="Start").click()
    done = [answer(page)]
    expect(page.get_by_role("heading", name="The practice is over")).to_be_visible()
    page.get_by_role("button", name="Continue").click()
    done += [answer(page), answer(page)]
    reach(page, "search")
    page.close()

    page = tab(link, size=(512, 288), zoom=1.875)
    page.get_by_role("button", name="Resume").click()
    done += [answer(page) for _ in range(3)]
    expect(page.get_by_role("heading", name="Thank you")).to_be_visible()

    trials = served.lab.studies.trials(study.id)
    assert trials.answered.tolist() == [True] * 3 + [False] + [True] * 3
    answered = trials[trials.answered]
    assert answered[~answered.practice].mirrored.sum() >= 2
    for row, seen in zip(answered.itertuples(), done, strict=True):
        x, y = CENTRES[row.stimulus]
        x_cm, y_cm = (x - 500) / 10, (y - 250) / 10
        assert (seen["x"], seen["y"]) == pytest.approx((-x_cm if row.mirrored else x_cm, y_cm), abs=0.2)
        assert (row.error_px, row.edge_x) == pytest.approx((0, x + 200), abs=2)
        reach_cm = math.hypot(100, y_cm)
        expected = math.degrees(math.atan((x_cm + 20) / reach_cm) - math.atan(x_cm / reach_cm))
        assert row.conspicuity_deg == pytest.approx(expected, abs=0.12)
        cross, [onset] = seen["fixation"], seen["search"]
        assert (row.search_s * 1000, row.fixation_ms) == pytest.approx((seen["key"] - onset, onset - cross[0]), abs=1)
        assert cross[-2] < cross[0] + 800  # The cross was not kept for a frame too many.
        assert row.fixation_ms >= 800 - 1.5 * row.frame_ms
    assert answered.scale.tolist() == pytest.approx([0.5] * 3 + [0.75] * 3)
    assert served.lab.studies.analyze(study.id).unanswered == 1


def test_a_lost_reply_is_retried_an_early_key_is_ignored_and_leaving_full_screen_spoils_only_that_trial(served, tab):
    study = served.lab.studies.create(PLAN, stimuli=2, repeats=1, practice=0)
    page = tab(served.lab.studies.invite(study.id).link)

    def lose_the_reply(route):
        route.fetch()
        route.abort()

    page.route("**/trials/*", lose_the_reply, times=1)
    page.route("**/response", lose_the_reply, times=1)
    page.keyboard.down("Space")
    page.get_by_role("button", name="Start").click()
    reach(page, "search")
    page.keyboard.down("Space")  # Held since before the picture, so it repeats.
    page.keyboard.up("Space")
    assert page.evaluate("document.body.dataset.phase") == "search"
    answer(page)
    expect(page.get_by_role("heading", name="Block 1 of 2 is done")).to_be_visible()
    page.get_by_role("button", name="Continue").click()
    reach(page, "search")
    page.evaluate("document.exitFullscreen()")
    expect(page.get_by_text("That trial was interrupted")).to_be_visible()
    assert len(red(look(page, "paused"))) == 0
    assert served.lab.studies.trials(study.id).answered.tolist() == [True, False]


@pytest.mark.parametrize(
    ("size", "screen", "cause"), [((400, 360), (640, 360), "too small"), ((640, 480), None, "128 × 72 cm")]
)
def test_no_trial_starts_where_its_degrees_would_be_wrong(served, tab, size, screen, cause):
    study = served.lab.studies.create(PLAN)
    invitation = served.lab.studies.invite(study.id)
    page = tab(invitation.link, size, screen)
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text(cause)).to_be_visible()
    assert served.lab.studies.trials(study.id).empty
    served.lab.studies.revoke(study.id, invitation.code)
    page.reload()
    expect(page.get_by_text("unknown or revoked")).to_be_visible()


def test_opening_a_link_signs_the_operator_out_of_that_browser(served, browser):
    link = served.lab.studies.invite(served.lab.studies.create(PLAN).id).link
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(served.url)
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_text("Sign out")).to_be_visible()
        [cookie] = context.cookies()
        context.add_cookies([cookie | {"name": "labd-0123abcd"}])  # Another rig on this host.
        page.goto(link)
        expect(page.get_by_role("button", name="Start")).to_be_visible()
        assert context.cookies() == []
        context.add_cookies([cookie])
        page.goto(served.url)
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
