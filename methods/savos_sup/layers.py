"""SaVos's encoder maps a patch to a vector, and its decoder maps it back with no skip connection."""

from torch import nn

from amodalbench.plugins import Crop

STRIDE = 16
WIDTHS = (1, 2, 4, 8, 8, 16)  # of the six convolutions, in units of the first

Size = int | tuple[int, int]


def _convolutions(in_channels: int, width: int, crop: Crop) -> list[tuple[int, int, Size, Size, int]]:
    """List each layer's channels in and out, kernel, stride and padding.

    Four layers halve the patch, the fifth makes it square, and the last shrinks it to a point.
    """
    channels = [in_channels, *(width * factor for factor in WIDTHS)]
    shapes: list[tuple[Size, Size, int]] = [(4, 2, 1)] * 4
    shapes += [((3, crop.aspect + 2), (1, crop.aspect), 1), (crop.size // STRIDE, 1, 0)]
    return [(channels[level], channels[level + 1], *shape) for level, shape in enumerate(shapes)]


def encoder(in_channels: int, width: int, dim: int, crop: Crop) -> nn.Sequential:
    """Build the layers from (N, in_channels, size, size × aspect) to (N, dim)."""
    layers: list[nn.Module] = []
    for narrow, wide, kernel, stride, padding in _convolutions(in_channels, width, crop):
        layers += [nn.Conv2d(narrow, wide, kernel, stride, padding), nn.GroupNorm(1, wide), nn.LeakyReLU()]
    return _initialised([*layers, nn.Flatten(), nn.Linear(width * WIDTHS[-1], dim)])


def decoder(dim: int, width: int, out_channels: int, crop: Crop) -> nn.Sequential:
    """Build the layers from (N, dim) to logits (N, out_channels, size, size × aspect)."""
    layers: list[nn.Module] = [nn.Linear(dim, width * WIDTHS[-1]), nn.Unflatten(1, (-1, 1, 1))]
    for narrow, wide, kernel, stride, padding in reversed(_convolutions(out_channels, width, crop)):
        layers += [
            nn.ConvTranspose2d(wide, narrow, kernel, stride, padding),
            nn.GroupNorm(1, narrow),
            nn.LeakyReLU(),
        ]
    return nn.Sequential(*_initialised(layers[:-3]), layers[-3])


def _initialised(layers: list[nn.Module]) -> nn.Sequential:
    """Use Kaiming weights. PyTorch's biases drown the input, and training stalls at a mean shape."""
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
    return nn.Sequential(*layers)
