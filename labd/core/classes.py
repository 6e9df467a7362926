"""One spelling for a class, whichever detector or label file names it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from labd.core.factors import Value, show

COCO_CLASS_NAMES = """person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant,
    stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, backpack,
    umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove,
    skateboard, surfboard, tennis racket, bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich,
    orange, broccoli, carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, tv,
    laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator, book, clock, vase,
    scissors, teddy bear, hair drier, toothbrush"""
_OLDER = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}


def _letters(name: str) -> str:
    return re.sub(r"[\s_/-]", "", unicodedata.normalize("NFKC", name).lower())


_BY_LETTERS = {_letters(name): name.strip() for name in COCO_CLASS_NAMES.split(",")} | _OLDER


def class_name(name: str) -> str:
    """COCO's present name for one of its classes, however it is written. A lab's own class keeps its spelling."""
    return _BY_LETTERS.get(_letters(name), " ".join(unicodedata.normalize("NFC", name).split()))


def folded(name: Value) -> str:
    """For comparing a target, as typed, with the names and classes of objects."""
    return class_name(show(name)).casefold().replace("_", " ")


def spell(names: Sequence[str]) -> tuple[str, ...]:
    """A detector's classes. Those that share a name, as DETR's `N/A` do, get their index so that none merge."""
    spelt = [class_name(name) for name in names]
    counts = Counter(spelt)
    return tuple(name if counts[name] == 1 else f"{name} ({index})" for index, name in enumerate(spelt))
