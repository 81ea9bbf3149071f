"""The model families in plain PyTorch, at exact shapes."""

import itertools

from torch import Tensor, nn

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}


class Convolutional(nn.Module):
    """Convolves sequences as images of one row, since only those may have their channels last."""

    channels_last = True

    def as_image(self, sequences: Tensor) -> Tensor:
        """`[rows, length, channels]` to `[rows, channels, 1, length]`."""
        image = sequences.unsqueeze(1).permute(0, 3, 1, 2)
        return image if self.channels_last else image.contiguous()


class CNN(Convolutional):
    def __init__(self, values: dict, length: int, channels: int, classes: int) -> None:
        super().__init__()
        positions = (length - values["kernel"] + 2) // 2
        self.convolve = nn.Sequential(
            nn.Conv2d(channels, values["filters"], (1, values["kernel"])),
            nn.MaxPool2d((1, 2), ceil_mode=True),  # before the activation, as in jaxids
        )
        self.classify = nn.Sequential(
            nn.Flatten(),
            ACTIVATIONS[values["conv_activation"]](),
            nn.Dropout(values["dropout"]),
            nn.Linear(positions * values["filters"], values["dense1"]),
            ACTIVATIONS[values["dense1_activation"]](),
            nn.Linear(values["dense1"], values["dense2"]),
            ACTIVATIONS[values["dense2_activation"]](),
            nn.Linear(values["dense2"], classes),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        pooled = self.convolve(self.as_image(inputs))
        # Flattening in memory order copies nothing.
        return self.classify(pooled.permute(0, 2, 3, 1) if self.channels_last else pooled)


class LSTM(nn.Module):
    def __init__(self, values: dict, length: int, channels: int, classes: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(channels, values["units"], values["layers"], batch_first=True)
        self.head = nn.Sequential(
            nn.Dropout(values["dropout"]), nn.Linear(values["units"], classes)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.lstm(inputs)[0][:, -1])


class TCN(Convolutional):
    def __init__(self, values: dict, length: int, channels: int, classes: int) -> None:
        super().__init__()
        width, blocks = values["channels"], range(values["blocks"])
        self.widen = nn.Linear(channels, width)
        self.convs = nn.ModuleList(
            nn.Conv2d(width, width, (1, values["kernel"]), dilation=(1, 2**block))
            for block in blocks
        )
        self.tails = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.ReLU(), nn.Dropout(values["dropout"]))
            for _ in blocks
        )
        self.output = nn.Linear(length * width, classes)

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.widen(inputs)
        for conv, tail in zip(self.convs, self.tails, strict=True):
            past = (conv.kernel_size[1] - 1) * conv.dilation[1]
            padded = nn.functional.pad(hidden, (0, 0, past, 0))
            hidden = hidden + tail(conv(self.as_image(padded)).squeeze(2).transpose(1, 2))
        return self.output(hidden.flatten(1))


def mlp(values: dict, length: int, channels: int, classes: int) -> nn.Module:
    widths = [length * channels, values["dense1"], *[values["dense2"]] * (values["layers"] - 1)]
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(values["dropout"])]
    return nn.Sequential(*layers, nn.Linear(widths[-1], classes))


NETWORKS = {"cnn": CNN, "lstm": LSTM, "tcn": TCN, "mlp": mlp}
