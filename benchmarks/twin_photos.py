"""The twin against the patch paper's colour changes on real photos, leaving each one out in turn."""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from labd.core.scoring import DetectorRequest, Folders, ScoreTask, Source
from labd.imaging.reading import read_rgb
from labd.imaging.tensors import to_pixels, to_tensor
from labd.twin import frames, matching, photos
from labd.twin.model import Twin
from labd.worker import scoring

ROOT = Path(__file__).parent.parent


def jittered(baseline, target):
    """Fitted on the target itself, at full size."""
    start = to_tensor(baseline).contiguous()
    return to_pixels(matching.changed(start, matching.direct(start, to_tensor(target))[None])[0])


def error(picture, target):
    return float(((picture.astype(np.float32) - target) ** 2).mean() / target.var())


def left_out(sheet):
    """Each target, with what each method makes of it."""
    rows = photos.read_sheet(sheet)
    pictures = [read_rgb(files[0]) for _, files in rows]
    series = len(rows[0][0]) == 1
    for index, ((setting, _), target) in enumerate(zip(rows, pictures, strict=True)):
        if series and (index in {0, len(rows) - 1} or target.mean() < 8):
            continue
        others = pictures[:index] + pictures[index + 1 :]
        baseline = min(others, key=lambda each: abs(each.mean() - 110)) if series else others[0]
        nearest = min(others, key=lambda each, target=target: error(each, target))
        twin = Twin.of(*photos.fit(rows[:index] + rows[index + 1 :], hold_out=False))
        made = {"jitter": jittered(baseline, target), "nearest": jittered(nearest, target)}
        yield target, {"twin": frames.frame(twin, setting, None, (), None), **made}


class Detector:
    def __init__(self, data, scratch):
        self.folders, self.file = Folders(data / "models", ROOT / ".cache/tests/detectors"), Path(scratch) / "seen.png"
        self.identity = scoring.describe(DetectorRequest("yolo11n.pt", 0.01), self.folders)

    def confidences(self, pixels):
        """Each class's best box."""
        cv2.imwrite(self.file, pixels[..., ::-1])
        [found] = scoring.score(ScoreTask(self.identity, self.folders, [Source(self.file)])).scorings
        return {label: score for *_, score, label in np.frombuffer(found.boxes, "<f4").reshape(-1, 6)[::-1].tolist()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data", help="the test data")
    parser.add_argument("sheets", type=Path, nargs="*", help="in place of the test data's")
    options = parser.parse_args()
    errors, gaps = [], []
    with tempfile.TemporaryDirectory() as scratch:
        detector = Detector(options.data, scratch)
        for sheet in options.sheets or sorted(options.data.glob("*/*/lights.csv")):
            for target, made in left_out(sheet):
                errors.append({"set": sheet.parent.name} | {way: error(own, target) for way, own in made.items()})
                found = {way: detector.confidences(own) for way, own in made.items()}
                gaps += [
                    {"set": sheet.parent.name} | {way: abs(own.get(label, 0) - true) for way, own in found.items()}
                    for label, true in detector.confidences(target).items()
                    if true >= 0.25
                ]
    table = pd.DataFrame(errors).groupby("set").mean()
    table = table.assign(over_jitter=table.jitter / table.twin, over_nearest=table.nearest / table.twin)
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    print(f"Mean squared error over the target's variance:\n{table.round(4)}")
    if gaps:
        found = pd.DataFrame(gaps)
        both = pd.concat([found, found.assign(set="all")]).groupby("set", sort=False)
        print("\nYOLO11n's confidence error, for the classes that it finds in the photo:")
        print(both.mean().assign(found=both.size()).round(3))


if __name__ == "__main__":
    main()
