"""How often and how closely `labd patch colors` finds a print on the virtual bench, and if it finds an absent one.

python -m benchmarks.prints [--placements N] [PATCH...]
"""

import argparse
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np

from labd.core.errors import InvalidError
from labd.imaging.prints import as_png, noise_like, read_print
from labd.patches.rectify import oriented
from labd.patches.rectify_finding import find
from tests.bench import run_bench
from tests.sim.clients import fresh, pixels, streaming

LIGHTS = ("warm-white", "cool-white", "saturated-red", "lime")


def samples(folder):
    """Noise, which has no features; smooth blotches, like a trained patch's; and a photo."""
    blotches = cv2.resize(noise_like(np.zeros((14, 14, 3), np.uint8), 1), (128, 128), interpolation=cv2.INTER_CUBIC)
    rocket = read_print(Path(str(files("skimage") / "data" / "rocket.jpg")))[:, 107:534]
    for name, picture in {"noise": noise_like(None, 0), "blotches": blotches, "rocket": rocket}.items():
        (folder / f"{name}.png").write_bytes(as_png(picture))
        yield folder / f"{name}.png"


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except InvalidError:
        return None


def trial(bench, camera, file, other, rng):
    bench.control.set_lamp(63, rng.choice(LIGHTS))
    turns = dict(zip(("rotation_x", "rotation_y", "rotation_z"), rng.uniform(-1, 1, 3) * (25, 25, 15), strict=True))
    seen = bench.control.place(file.stem, file, cm=rng.uniform(3, 14), at=rng.uniform((14, 12), (46, 22)), **turns)
    photo = np.ascontiguousarray(pixels(fresh(camera))[..., ::-1], np.uint8)
    patch, true, start = read_print(file), np.array(seen["lifecam"].corners), time.process_time()
    found = find(patch, photo)
    seconds = time.process_time() - start
    clicked = true + rng.uniform(-2, 2, (4, 2))
    ordered = attempt(oriented, patch, photo, rng.permutation(clicked), False)
    return {
        "error_px": np.nan if found is None else np.hypot(*(found - true).T).max(),
        "seconds": seconds,
        "order": "refused" if ordered is None else "right" if np.array_equal(ordered, clicked) else "wrong",
        "invented": find(read_print(other), photo) is not None,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patches", nargs="*", type=Path)
    parser.add_argument("--placements", type=int, default=12)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    cv2.setNumThreads(0)
    with tempfile.TemporaryDirectory() as folder, run_bench(Path(folder) / "bench", small=False) as bench:
        patches = [*samples(Path(folder)), *options.patches]
        with streaming(bench) as camera:
            for index, file in enumerate(patches):
                trials = [trial(bench, camera, file, patches[index - 1], rng) for _ in range(options.placements)]
                errors = [each["error_px"] for each in trials if not np.isnan(each["error_px"])]
                orders = [each["order"] for each in trials]
                print(
                    f"{file.stem}: found {len(errors)} of {len(trials)}, worst corner {max(errors, default=0):.2f} px, "
                    f"median {np.median([each['seconds'] for each in trials]):.2f} s; "
                    f"an absent patch found {sum(each['invented'] for each in trials)} times; typed corners: "
                    + ", ".join(f"{orders.count(word)} {word}" for word in ("right", "refused", "wrong"))
                )


if __name__ == "__main__":
    main()
