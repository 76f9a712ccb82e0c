"""A softmax over many classes, which spends least on the rare ones."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import rushlight
from rushlight._core._tensor import Tensor
from rushlight.nn.modules.container import ModuleList, Sequential
from rushlight.nn.modules.linear import Linear
from rushlight.nn.modules.module import Module

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """`head` scores the classes below the first cutoff, and each later cluster as a whole.

    `tail` scores the classes within each cluster, from fewer and fewer features.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if not cutoffs or any(a >= b or a != int(a) for a, b in pairwise([0, *self.cutoffs])):
            raise ValueError(
                f"cutoffs must be rising integers from 1 to {n_classes - 1}, not {list(cutoffs)}"
            )
        self.in_features = in_features
        self.n_classes = n_classes
        self.div_value = div_value
        self.head_bias = head_bias
        self.shortlist_size = cutoffs[0]
        self.n_clusters = len(cutoffs)
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for number, (first, end) in enumerate(pairwise(self.cutoffs), 1):
            sizes = in_features, int(in_features // div_value**number), end - first
            self.tail.append(
                Sequential(*(Linear(a, b, False, device, dtype) for a, b in pairwise(sizes)))
            )

    def reset_parameters(self) -> None:
        """Draws new weights for the head and for every cluster."""
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        """The log-probability of each target, and minus their mean."""
        if target_.ndim > 1 or input_.shape[:-1] != target_.shape:
            raise RuntimeError(
                "AdaptiveLogSoftmaxWithLoss: needs a target for each row of the input, but the"
                f" shapes are {list(input_.shape)} and {list(target_.shape)}"
            )
        if ((target_ < 0) | (target_ >= self.n_classes)).any():
            raise RuntimeError(f"Target values should be in [0, {self.n_classes - 1}]")
        rows, classes = input_.reshape(-1, input_.shape[-1]), target_.reshape(-1, 1)
        in_head, within = classes.clone(), rows.new_zeros(classes.shape)
        for number, (first, end) in enumerate(pairwise(self.cutoffs)):
            members = ((classes >= first) & (classes < end)).view(-1)
            if members.any():
                in_head[members] = self.shortlist_size + number
                scores = self.tail[number](rows[members]).log_softmax(1)
                within[members] = scores.gather(1, classes[members] - first).to(within.dtype)
        output = (self.head(rows).log_softmax(1).gather(1, in_head) + within).view(target_.shape)
        return _ASMoutput(output, -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probability of every class."""
        common, *clusters = (
            self.head(input).log_softmax(1).split([self.shortlist_size, *[1] * self.n_clusters], 1)
        )
        pairs = zip(clusters, self.tail, strict=True)
        return rushlight.cat([common, *(p + part(input).log_softmax(1) for p, part in pairs)], 1)

    def predict(self, input: Tensor) -> Tensor:
        """The most likely class for each row."""
        return self.log_prob(input).argmax(1)
