"""Reads a Darknet cfg into a graph, refusing by name whatever labd would not compute as Darknet does."""

from dataclasses import dataclass, field

from labd.detectors.interface import Size

ACTIVATIONS = ("linear", "leaky", "relu", "mish", "swish", "logistic")
_OPTIONS = {
    "convolutional": {"filters", "size", "stride", "pad", "padding", "groups", "batch_normalize", "activation"},
    "maxpool": {"size", "stride"},
    "route": {"layers", "groups", "group_id"},
    "shortcut": {"from", "activation"},
    "upsample": {"stride"},
    "dropout": {"probability"},
    "yolo": None,  # Dozens, which steer training or Darknet's own NMS. Those that decide scores are read.
}
_TRAINING = {"stopbackward", "onlyforward", "learning_rate", "dont_update", "burnin_update", "train_only_bn"}
_SHORT_NAMES = {"conv": "convolutional", "max": "maxpool", "network": "net"}


@dataclass
class Layer:
    kind: str
    options: dict[str, str] = field(default_factory=dict)
    sources: list[int] = field(default_factory=list)
    """The layers that it reads; -1 is the picture."""
    channels: int = 3
    stride: float = 1
    """Pixels of the picture to one cell of its output."""

    def number(self, option: str, default: int) -> int:
        return int(self.options.get(option, default))

    def numbers(self, option: str) -> list[float]:
        if option not in self.options:
            raise ValueError(f"it has no {option}")
        return [float(item) for item in self.options[option].split(",") if item.strip()]

    @property
    def activation(self) -> str:
        return self.options.get("activation", "logistic" if self.kind == "convolutional" else "linear")

    @property
    def anchors(self) -> list[list[float]]:
        sizes = self.numbers("anchors")
        mask = self.numbers("mask") if "mask" in self.options else range(len(sizes) // 2)
        return [[sizes[2 * int(index)], sizes[2 * int(index) + 1]] for index in mask]


@dataclass(frozen=True)
class Graph:
    size: Size
    layers: list[Layer]
    classes: int
    stride: int


def parse(text: str) -> Graph:
    """Raises ValueError with the reason."""
    net, *layers = _sections(text) or [Layer("")]
    if net.kind != "net" or net.number("channels", 3) != 3:
        raise ValueError("it does not begin with a [net] for RGB images")
    for index, layer in enumerate(layers):
        try:
            _connect(layer, layers[:index])
        except (ValueError, IndexError, ZeroDivisionError) as error:
            raise ValueError(f"layer {index}, [{layer.kind}]: {error}") from error
    classes = {layer.number("classes", 20) for layer in layers if layer.kind == "yolo"}
    if len(classes) != 1:
        raise ValueError("it needs [yolo] layers that agree on the number of classes")
    size, stride = (net.number("height", 0), net.number("width", 0)), int(max(1, *(each.stride for each in layers)))
    if min(size) <= 0 or size[0] % stride or size[1] % stride:
        raise ValueError(f"its width and height must be multiples of {stride}")
    return Graph(size, layers, classes.pop(), stride)


def _sections(text: str) -> list[Layer]:
    sections: list[Layer] = []
    for line in text.splitlines():
        line = line.partition("#")[0].partition(";")[0].strip()
        key, equals, value = line.partition("=")
        if line.startswith("["):
            name = line.strip("[] ")
            sections.append(Layer(_SHORT_NAMES.get(name, name)))
        elif equals and sections:
            sections[-1].options.setdefault(key.strip(), value.strip())  # Darknet takes the first of two.
        elif line:
            raise ValueError(f"{line[:40]!r} is neither a section nor an option")
    return sections


def _check(layer: Layer) -> None:
    if layer.kind not in _OPTIONS:
        raise ValueError(f"this kind of layer is not supported, only {', '.join(_OPTIONS)}")
    if (known := _OPTIONS[layer.kind]) and (unknown := sorted(layer.options.keys() - known - _TRAINING)):
        raise ValueError(f"the option {unknown[0]} is not supported")
    if layer.activation not in ACTIVATIONS:
        raise ValueError(f"the activation {layer.activation} is not supported, only {', '.join(ACTIVATIONS)}")
    if min(layer.number(option, 1) for option in ("filters", "size", "stride", "groups")) < 1:
        raise ValueError("filters, size, stride and groups must be positive")


def _connect(layer: Layer, before: list[Layer]) -> None:
    _check(layer)
    link = {"route": "layers", "shortcut": "from"}.get(layer.kind)
    linked = [int(item if item >= 0 else len(before) + item) for item in layer.numbers(link)] if link else []
    if not all(0 <= source < len(before) and before[source].kind != "yolo" for source in linked):
        raise ValueError("it reads a layer that does not come before it, or a [yolo] layer")
    layer.sources = linked if layer.kind == "route" else [len(before) - 1, *linked]
    inputs = [before[source] if source >= 0 else Layer("picture") for source in layer.sources]
    layer.channels, layer.stride = inputs[0].channels, inputs[0].stride
    if any(each.stride != layer.stride for each in inputs):
        raise ValueError("the layers that it joins differ in size")
    match layer.kind:
        case "convolutional":
            layer.channels, layer.stride = layer.number("filters", 1), layer.stride * layer.number("stride", 1)
        case "maxpool":
            layer.stride *= layer.number("stride", 1)
        case "upsample":
            layer.stride /= layer.number("stride", 2)
        case "route":
            layer.channels = sum(each.channels // layer.number("groups", 1) for each in inputs)
        case "shortcut" if any(each.channels != layer.channels for each in inputs):
            raise ValueError("adding layers with different numbers of channels is not supported")
        case "yolo" if layer.channels != (needed := len(layer.anchors) * (layer.number("classes", 20) + 5)):
            raise ValueError(f"the layer before it has {layer.channels} filters, and needs {needed}")
