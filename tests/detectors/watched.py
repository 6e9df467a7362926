"""A program: describes and scores as a worker would, and reports what else its process tried to do."""

import json
import sys
from pathlib import Path

from labd.core.errors import LabdError
from labd.core.scoring import DetectorRequest, Folders, ScoreTask, Source
from labd.worker.media import inspect
from labd.worker.scoring import describe, score


def main(root, *models):
    report = {"attempts": [], "results": []}

    def watch(event, arguments):
        if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect", "socket.sendto"):
            forbidden = "127.0.0.1" not in str(arguments)
        else:
            forbidden = event == "subprocess.Popen" and "install" in str(arguments[1])
        if forbidden:
            report["attempts"].append(f"{event} {arguments[:2]}")
            raise PermissionError(event)

    sys.addaudithook(watch)
    folders, files = Folders(Path(root, "models"), Path(root, "cache")), sorted(Path(root).glob("frame-*"))
    inspect(files)
    for model in models:
        try:
            identity = describe(DetectorRequest(model, 0.01), folders)
            scorings = score(ScoreTask(identity, folders, list(map(Source, files)))).scorings if files else []
            report["results"].append([identity.revision, *(bool(scoring.boxes) for scoring in scorings)])
        except LabdError as error:
            report["results"].append(f"{error.status} {error}")
    report["imported"] = sorted({"torch", "ultralytics", "transformers"} & sys.modules.keys())
    Path(root, "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
