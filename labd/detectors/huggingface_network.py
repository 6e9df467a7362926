"""The part of a Hugging Face detector that needs transformers. Import it only inside `libraries.building()`."""

from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoImageProcessor, AutoModelForObjectDetection

from labd.core.errors import InvalidError
from labd.detectors import hub
from labd.detectors.interface import Array, Boxes, Size
from labd.detectors.torch_runtime import TorchRuntime
from labd.imaging.reading import Rgb, UnreadableError

_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


class Network(torch.nn.Module):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.model, report = AutoModelForObjectDetection.from_pretrained(
            folder,
            config=AutoConfig.for_model(**_self_contained(hub.read_config(folder))),
            dtype=torch.float32,
            use_safetensors=True,
            output_loading_info=True,
            **_LOCAL,
        )
        # transformers would fill them with random numbers and carry on.
        if missing := sorted(report["missing_keys"]):
            raise ValueError(f"its weights lack {len(missing)} tensors, such as {missing[0]}")

    def forward(self, pixels: torch.Tensor, mask: torch.Tensor | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = self.model(pixel_values=pixels, **({} if mask is None else {"pixel_mask": mask}))
        return outputs.logits, outputs.pred_boxes


class Transformer:
    def __init__(self, folder: Path, min_confidence: float, size: int | None, classes: Sequence[int] | None) -> None:
        self._folder = folder
        self._min_confidence = min_confidence
        self._classes = classes
        self._processor = AutoImageProcessor.from_pretrained(folder, **_LOCAL)
        if size is not None:
            # Whatever its rule, every limit becomes `size`: the longer side, or both where it stretches.
            limits = {name: size for name, limit in dict(self._processor.size).items() if limit}
            if getattr(self._processor, "pad_size", None) or not self._processor.do_resize:
                raise ValueError("its processor has a fixed size, so size must be left out")
            self._processor = AutoImageProcessor.from_pretrained(folder, size=limits, **_LOCAL)

    def network(self) -> Network:
        return Network(self._folder).eval()

    def prepare(self, pixels: Rgb) -> Sequence[Array]:
        try:
            inputs = self._processor(images=pixels, input_data_format="channels_last", return_tensors="pt")
        except (ValueError, RuntimeError) as error:
            size = f"{pixels.shape[1]} × {pixels.shape[0]}"
            raise UnreadableError(f"this detector cannot resize a picture of {size} ({error}); crop it") from error
        return [inputs[name][0].numpy() for name in ("pixel_values", "pixel_mask") if name in inputs]

    def boxes(self, outputs: Sequence[Array], frame: Size) -> Boxes:
        logits, boxes = (torch.from_numpy(output)[None] for output in outputs)
        (found,) = self._processor.post_process_object_detection(
            SimpleNamespace(logits=logits, pred_boxes=boxes), threshold=self._min_confidence, target_sizes=[frame]
        )
        rows = np.column_stack([found[name].numpy() for name in ("boxes", "scores", "labels")]).astype(np.float32)
        return rows if self._classes is None else rows[np.isin(rows[:, 5], self._classes)]


def proven_names(model: str, folder: Path, size: int | None) -> list[str]:
    """The model's classes, once it has taken a frame all the way to boxes."""
    frame = (64, 640)  # A strip is the least work for a processor that limits the longer side.
    try:
        detector = Transformer(folder, 0, size, None)
        network = detector.network()
        inputs = [array[None] for array in detector.prepare(np.zeros((*frame, 3), np.uint8))]
        if not len(detector.boxes([output[0] for output in TorchRuntime(network, "cpu").run(inputs)], frame)):
            raise ValueError("it gives no boxes at any confidence")
        names = network.model.config.id2label
        return [str(names.get(index, "N/A")) for index in range(max(names) + 1)]
    except Exception as error:  # A repository can be wrong in any way, and transformers raises accordingly.
        reason = str(error).strip().partition("\n")[0]
        at_size = f" at size {size}" if size else ""
        raise InvalidError(
            f'detector "{model}" cannot be used{at_size} ({reason}); choose a repository like {hub.EXAMPLE}, '
            f"or delete {folder} to download it again"
        ) from error


def _self_contained(config: dict[str, Any]) -> dict[str, Any]:
    """`config` with its backbone spelt out: transformers looks a bare name up on the hub, even for a local model."""
    name = (config.get("backbone_config") or config).get("backbone")
    if name and not name.replace(".", "_").isidentifier():
        raise ValueError(f"its backbone is in another repository, {name}")
    if name and not config.get("backbone_config") and config.get("backbone_kwargs"):
        backbone = {"model_type": "timm_backbone", "backbone": name, **config["backbone_kwargs"]}
        return config | {"backbone_config": backbone, "backbone": None, "backbone_kwargs": None}
    return config
