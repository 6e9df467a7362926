"""Pictures in torch: channels first, from 0 to 1."""

import threading

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from labd.imaging.reading import Rgb

_thread = threading.local()


def use_threads(count: int) -> None:
    """For the calling thread alone. One that renders a frame takes 1, since the other cores have frames too."""
    if getattr(_thread, "count", None) != count:
        torch.get_num_threads()  # A thread's first call would otherwise undo the choice.
        torch.set_num_threads(count)
        _thread.count = count


def to_tensor(pixels: NDArray[np.uint8]) -> Tensor:
    return torch.from_numpy(pixels.astype(np.float32)).permute(2, 0, 1).div_(255)


def to_pixels(image: Tensor) -> Rgb:
    whole = image.detach().mul(255).round_().clamp_(0, 255).to("cpu", torch.uint8)
    return np.ascontiguousarray(whole.permute(1, 2, 0).numpy())
