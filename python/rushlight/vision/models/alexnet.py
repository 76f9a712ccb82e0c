"""The network of Krizhevsky, in its form for one GPU (2014)."""

from __future__ import annotations

from rushlight import nn
from rushlight.vision.models._api import publish
from rushlight.vision.models._utils import PooledClassifier

__all__ = ["AlexNet", "AlexNet_Weights", "alexnet"]


class AlexNet(PooledClassifier):
    """Five convolutions, and three linear layers."""

    def __init__(self, num_classes: int = 1000, dropout: float = 0.5) -> None:
        super().__init__()
        self.features = nn.Sequential()
        convolutions = (
            (3, 64, 11, 4, 2),
            (64, 192, 5, 1, 2),
            (192, 384, 3, 1, 1),
            (384, 256, 3, 1, 1),
            (256, 256, 3, 1, 1),
        )
        for number, sizes in enumerate(convolutions):
            pools = [nn.MaxPool2d(3, 2)] if number in (0, 1, 4) else []
            self.features.extend([nn.Conv2d(*sizes), nn.ReLU(True), *pools])
        self.avgpool, self.classifier = nn.AdaptiveAvgPool2d((6, 6)), nn.Sequential()
        for width in (256 * 6 * 6, 4096):
            self.classifier.extend([nn.Dropout(dropout), nn.Linear(width, 4096), nn.ReLU(True)])
        self.classifier.append(nn.Linear(4096, num_classes))


alexnet, AlexNet_Weights = publish("AlexNet", AlexNet)
