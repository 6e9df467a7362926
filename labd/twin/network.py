"""The patch paper's network (appendix A.2), which reads a target picture and gives the four colour changes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from labd.twin.matching import SIDE, changed

BATCH, RATE, DROPOUT = 4, 1e-4, 0.5
FIRST, SECOND, HIDDEN = 8, 16, 64
"""The paper gives no widths, kernels or strides. Strides of 2 and these widths take seconds on a CPU, not hours."""
LOSS_PIXELS = 1024
"""Each step's loss is taken on this many pixels, drawn afresh: the same in expectation, and 64 times cheaper."""


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, FIRST, 4, stride=4),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(FIRST, SECOND, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(SECOND * (SIDE // 32) ** 2, HIDDEN),
            nn.ReLU(),
        )
        self.bounded, self.positive = nn.Linear(HIDDEN, 3), nn.Linear(HIDDEN, 1)

    def forward(self, targets: Tensor, kept: Tensor | float = 1) -> Tensor:
        """`kept` is the dropout's mask. Brightness and contrast reach from 0 to 2, and hue right round."""
        hidden = self.features(targets) * kept
        brightness, contrast, hue = self.bounded(hidden).sigmoid().T
        saturation = functional.softplus(self.positive(hidden))[:, 0]
        return torch.stack([2 * brightness, 2 * contrast, saturation, 360 * hue - 180], 1)


def splits(count: int, seed: int) -> list[str]:
    """23, 4 and 1 of 28, and in proportion otherwise."""
    test = max(round(count / 28), 1) if count >= 3 else 0
    validation = max(round(count * 4 / 28), 1) if count >= 2 else 0
    names = ["test"] * test + ["validation"] * validation + ["train"] * (count - test - validation)
    return [names[index] for index in torch.randperm(count, generator=torch.Generator().manual_seed(seed))]


def trained(baseline: Tensor, targets: Tensor, split: list[str], seed: int, epochs: int) -> Tensor:
    """Each target's parameters, from the epoch with the least validation loss."""
    random = torch.Generator().manual_seed(seed)
    with torch.device("meta"):
        network = Network()
    network.to_empty(device="cpu")
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            # As torch's own start, but from a generator that no other thread draws from.
            for values in layer.parameters():
                nn.init.uniform_(values, -(bound := layer.weight[0].numel() ** -0.5), bound, generator=random)
    mean, spread = standard(targets)
    inputs = ((targets - mean) / spread).contiguous(memory_format=torch.channels_last)
    train, validation = (
        torch.tensor([i for i, own in enumerate(split) if own == name]) for name in ("train", "validation")
    )
    validation = validation if len(validation) else train
    optimiser = torch.optim.Adam(network.parameters(), RATE, fused=True)

    def loss(parameters: Tensor, batch: Tensor, places: Tensor) -> Tensor:
        start, wanted = (
            baseline.flatten(1)[:, None, places],
            targets.flatten(2)[batch[:, None], :, places].mT[:, :, None],
        )
        return ((changed(start, parameters) - wanted) / spread).square().mean()

    fixed, least, best = torch.randint(SIDE**2, (4 * LOSS_PIXELS,), generator=random), torch.inf, network.state_dict()
    for _ in range(epochs):
        for batch in train[torch.randperm(len(train), generator=random)].split(BATCH):  # type: ignore[no-untyped-call]
            kept = (torch.rand(len(batch), HIDDEN, generator=random) >= DROPOUT) / (1 - DROPOUT)
            optimiser.zero_grad()
            places = torch.randint(SIDE**2, (LOSS_PIXELS,), generator=random)
            loss(network(inputs[batch], kept), batch, places).backward()  # type: ignore[no-untyped-call]
            optimiser.step()
        with torch.no_grad():
            if (score := float(loss(network(inputs[validation]), validation, fixed))) < least:
                least, best = score, {name: values.clone() for name, values in network.state_dict().items()}
    network.load_state_dict(best)
    with torch.no_grad():
        return torch.cat([network(batch) for batch in inputs.split(32)])  # type: ignore[no-untyped-call]


def standard(targets: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean and standard deviation over all the targets."""
    spread, mean = torch.std_mean(targets, (0, 2, 3), keepdim=True)
    return mean, spread.clamp(min=1 / 255)
