"""What `python -m benchmarks` times. A feature gives a call for each interface, and its docstring is its title."""

import itertools
import json
from pathlib import Path

import cv2
import numpy as np
import skimage.data

from labd.client.studies import analyze_files
from labd_drivers.colors import PRESETS

DETECTOR = {"model": "yolo11n", "input_size": 224}
"""Small, so that labd's own work shows."""


class Bench:
    def __init__(self, served, page, data, folder, times, seed):
        self.served, self.lab, self.page, self.data, self.folder, self.times = (
            served,
            served.lab,
            page,
            data,
            folder,
            times,
        )
        self.chance, self.numbers, self.runs = np.random.default_rng([seed, times]), itertools.count(), {}
        folder.mkdir()

    def new(self, ending=""):
        return self.folder / f"{next(self.numbers)}{ending}"

    def photos(self, count, size=(1280, 720)):
        """Of a person, and no two alike."""
        whole, files = cv2.resize(skimage.data.astronaut()[..., ::-1], (size[1],) * 2), []
        for _ in range(count):
            left, room = self.chance.integers(0, size[0] - size[1] + 1), size[0] - size[1]
            photo = cv2.copyMakeBorder(whole, 0, 0, left, room - left, cv2.BORDER_REPLICATE)
            cv2.imwrite(str(file := self.new(".jpg")), cv2.convertScaleAbs(photo, alpha=self.chance.uniform(0.7, 1)))
            files.append(file)
        return files

    def rest(self, method, path, **options):
        reply = self.served.http.request(method, path, **options)
        assert reply.is_success, reply.text
        return reply

    def cli(self, *arguments):
        done = self.served.cli(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr

    def uploaded(self, part):
        if isinstance(part, Path):
            reply = self.rest("POST", "/v1/assets", params={"name": part.name}, content=part.read_bytes())
            return f"asset:{reply.json()['id']}"
        if isinstance(part, dict):
            return {key: self.uploaded(each) for key, each in part.items()}
        return list(map(self.uploaded, part)) if isinstance(part, list) else part

    def saved(self, plan):
        (file := self.new(".json")).write_text(json.dumps(plan, default=str))
        return file

    def running(self, name, plan):
        """From submission to completion. `plan` makes a new one each time, so that no file is there already."""

        def by_rest(own):
            run = self.rest("POST", "/v1/runs", json=self.uploaded(own)).json()
            while not run["finished_at"]:
                run = self.rest("GET", f"/v1/runs/{run['id']}", params={"wait_s": 60}).json()
            assert run["state"] == "completed", run["message"]
            self.runs[name] = run["id"]

        first, second, third = plan(), plan(), plan()
        return {
            "REST": lambda: by_rest(first),
            "client": lambda: self.served.finish(second),
            "CLI": lambda: self.cli("run", self.saved(third), "--wait"),
        }

    def view(self, address, ready):
        self.page.goto("about:blank")
        self.page.goto(f"{self.served.url}/#/{address}")
        self.page.wait_for_function(f"() => {ready}")


def checking(bench):
    """A dry run, 180 conditions"""
    plan = {"sweep": {"color": "presets", "lux": {"from": 4, "to": 61, "count": 9 * bench.times}}, "frames": 1}
    return {
        "REST": lambda: bench.rest("POST", "/v1/runs?dry_run=true", json=plan),
        "client": lambda: bench.lab.dry_run(plan),
        "CLI": lambda: bench.cli("run", bench.saved(plan), "--dry-run"),
    }


def sweep(bench):
    """A sweep, 3 steps at speed 20"""
    colors = list(bench.chance.permutation(list(PRESETS))[: bench.times])
    plan = {
        "sweep": {"color": colors, "level": [45, 60, 75]},
        "cameras": "lifecam",
        "frames": 3,
        "detectors": [DETECTOR],
    }
    return {"REST": bench.running("sweep", lambda: plan)["REST"]}


def media(bench):
    """Uploading and scoring, 20 photos"""
    return bench.running(
        "media", lambda: {"kind": "media", "files": bench.photos(20 * bench.times), "detectors": [DETECTOR]}
    )


def digital(bench):
    """A digital sweep, 50 places"""
    places = {
        "patch_x": {"from": 99, "to": 1100, "count": 5 * bench.times},
        "patch_y": {"from": 99, "to": 600, "count": 10},
    }
    plan = {"kind": "digital", "sweep": {"patch": "noise", **places}, "detectors": [DETECTOR]}
    return bench.running("digital", lambda: plan | {"image": bench.photos(1)[0]})


def photosim(bench):
    """Photosimulation, about 50 places"""
    figure = {"file": bench.data / "camouflage/person.png", "mask": bench.data / "camouflage/person_mask.png"}
    rows = {"near": {"y": 540, "height": 200}, "far": {"y": 400, "height": 140}}
    plan = {"kind": "photosim", "figure": figure, "spacing": {"x": 1 / bench.times, "y": 0.5}, "detectors": [DETECTOR]}
    return bench.running(
        "photosim", lambda: plan | {"backgrounds": [{"file": bench.data / "camouflage/forest.png", **rows}]}
    )


def camouflage(bench):
    """Its ranking"""
    run = bench.runs["photosim"]
    return {
        "REST": lambda: bench.rest("GET", f"/v1/runs/{run}/camouflage/ranking"),
        "client": lambda: bench.lab.run(run).camouflage().ranking(),
        "CLI": lambda: bench.cli("camouflage", run),
    }


def patch(bench):
    """Training a patch, 2 steps and 5 photos"""
    plan = {"kind": "patch", "method": "local", "target": "person", "detectors": [DETECTOR], "steps": 2 * bench.times}
    return bench.running("patch", lambda: plan | {"images": bench.photos(5 * bench.times, (480, 480))})


def printing(bench):
    """A PDF, 2 prints"""
    asset, sizes = f"asset:{bench.lab.run(bench.runs['patch']).assets[0]}", [3 + n / 2 for n in range(2 * bench.times)]
    return {
        "REST": lambda: bench.rest("GET", "/v1/patches/pdf", params={"patch": asset, "cm": sizes}),
        "client": lambda: bench.lab.patches.pdf(asset, cm=sizes),
        "CLI": lambda: bench.cli("patch", "print", asset, *(f"--cm={cm}" for cm in sizes), "-o", bench.new(".pdf")),
    }


def twin(bench):
    """A twin of the sweep"""
    return {"REST": bench.running("twin", lambda: {"kind": "twin", "run": bench.runs["sweep"]})["REST"]}


def imitation(bench):
    """The sweep's counterpart by that twin"""
    plan = {"kind": "digital", "imitate": bench.runs["sweep"], "twin": bench.runs["twin"], "frames": 3}
    return bench.running("imitation", lambda: plan)


def comparison(bench):
    """Comparing the two"""
    pair = bench.runs["sweep"], bench.runs["imitation"]
    return {
        "REST": lambda: bench.rest("GET", "/v1/compare", params={"physical": pair[0], "digital": pair[1]}),
        "client": lambda: bench.lab.compare(*pair),
        "CLI": lambda: bench.cli("compare", *pair, "-o", bench.new(".html")),
    }


def tables(bench):
    """The digital sweep's boxes"""
    run = bench.runs["digital"]
    return {
        "REST": lambda: bench.rest("GET", "/v1/tables/detections", params={"run": run, "format": "parquet"}),
        "client": lambda: bench.lab.detections(run=run),
    }


def summaries(bench):
    """Its summaries"""
    run = bench.runs["digital"]
    return {
        "REST": lambda: bench.rest("GET", "/v1/tables/summaries", params={"run": run}),
        "client": lambda: bench.lab.summaries(run=run),
    }


def report(bench):
    """Its report, or its page"""
    run = bench.runs["digital"]
    drawn = "document.querySelector('.sheet img') && document.querySelector('img.plot')?.naturalWidth"
    return {
        "REST": lambda: bench.rest("GET", f"/v1/runs/{run}/report"),
        "client": lambda: bench.lab.run(run).report(),
        "CLI": lambda: bench.cli("report", run, "-o", bench.new(".html")),
        "page": lambda: bench.view(f"run/{run}", drawn),
    }


def export(bench):
    """Exporting the photos' run"""
    run = bench.runs["media"]
    return {
        "client": lambda: bench.lab.run(run).export(bench.new()),
        "CLI": lambda: bench.cli("export", run, bench.new()),
    }


def study(bench):
    """Analysing a study, 1,536 trials"""
    confidences, lines = bench.chance.uniform(size=64), ["participant,stimulus,background,pattern,confidence,search_s"]
    for who, stimulus, _ in itertools.product(range(6 * bench.times), range(64), range(4)):
        seconds = bench.chance.uniform(1, 2) - confidences[stimulus] / 2
        lines.append(
            f"P{who},{stimulus},b{stimulus % 2},p{stimulus // 2 % 4},{confidences[stimulus]:.3f},{seconds:.3f}"
        )
    (file := bench.new(".csv")).write_text("\n".join(lines))
    return {
        "REST": lambda: bench.rest("POST", "/v1/study-analysis", content=file.read_bytes()),
        "client": lambda: analyze_files(file),
        "CLI": lambda: bench.cli("study", "analyze", file),
    }


FEATURES = [checking, sweep, media, digital, photosim, camouflage, patch, printing, twin, imitation, comparison]
FEATURES += [tables, summaries, report, export, study]
