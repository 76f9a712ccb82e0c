"""Batch normalization, which in evaluation uses the running statistics of training."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight._core._tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules._layer import ScaleAndShift
from rushlight.nn.modules.lazy import LazyModuleMixin
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import UninitializedBuffer, UninitializedParameter

__all__ = [
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "SyncBatchNorm",
]


class _NormBase(ScaleAndShift):
    _version = 2
    _shown = ("eps", "momentum", "affine", "bias", "track_running_stats")
    _input_ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, affine, bias, device, dtype)
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        statistics = {
            "running_mean": rushlight.zeros(num_features, device=device, dtype=dtype),
            "running_var": rushlight.ones(num_features, device=device, dtype=dtype),
            "num_batches_tracked": rushlight.tensor(0, device=device),
        }
        for name, value in statistics.items():
            self.register_buffer(name, value if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Sets the running mean to zero and the variance to one, as before any batch."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._input_ranks:
            wanted = " or ".join(f"{rank}D" for rank in self._input_ranks)
            raise ValueError(
                f"{type(self).__name__}: expected {wanted} input (got {input.ndim}D input)"
            )

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *rest: Any
    ) -> None:
        if local_metadata.get("version", 1) < 2 and self.track_running_stats:  # had no counter
            state_dict.setdefault(prefix + "num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest)

    def extra_repr(self) -> str:
        return f"{self.num_features}, {super().extra_repr()}"


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance, momentum = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean = variance = None
        elif self.training and self.num_batches_tracked is not None:
            count = self.num_batches_tracked.add_(1)
            if momentum is None:  # every batch so far counts equally
                momentum = 1 / count.item()
        from_batch = self.training or mean is None
        return self._normalize(input, mean, variance, from_batch, momentum or 0.0)

    def _normalize(
        self, input: Tensor, mean: Any, variance: Any, from_batch: bool, momentum: float
    ) -> Tensor:
        return F.batch_norm(
            input, mean, variance, self.weight, self.bias, from_batch, momentum, self.eps
        )


class _LazyNormBase(LazyModuleMixin, _NormBase):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        for name in self._per_channel():
            kind = UninitializedParameter if name in self._parameters else UninitializedBuffer
            setattr(self, name, kind(device=device, dtype=dtype))

    def _channels_of(self, input: Tensor) -> int:
        return input.shape[1]

    def _per_channel(self) -> list[str]:
        names = "weight", "bias", "running_mean", "running_var"
        return [name for name in names if getattr(self, name) is not None]

    def initialize_parameters(self, input: Tensor) -> None:
        self._check_input_dim(input)
        self.num_features = self._channels_of(input)
        if self.has_uninitialized_params():
            for name in self._per_channel():
                getattr(self, name).materialize((self.num_features,))
            self.reset_parameters()


class BatchNorm1d(_BatchNorm):
    """Standardises each channel over a batch of vectors or sequences."""

    _input_ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardises each channel over a batch of images."""

    _input_ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Standardises each channel over a batch of volumes."""

    _input_ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """In training, batch norm over the batches of every process in a group, by default all."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim < 2:
            raise ValueError(f"SyncBatchNorm: expected at least 2D input (got {input.ndim}D input)")

    def _normalize(
        self, input: Tensor, mean: Any, variance: Any, from_batch: bool, momentum: float
    ) -> Tensor:
        from rushlight.distributed import _world
        from rushlight.nn.parallel._batch_norm import synchronized_batch_norm

        if self.training and _world.is_initialized():
            group = _world.own_group("SyncBatchNorm", self.process_group)
            if input.shape[1] != self.num_features:
                raise RuntimeError(
                    f"SyncBatchNorm: expected {self.num_features} channels, not {input.shape[1]}"
                )
            if group.size() > 1:
                return synchronized_batch_norm(
                    input, mean, variance, self.weight, self.bias, momentum, self.eps, group
                )
        return super()._normalize(input, mean, variance, from_batch, momentum)

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """The module, with each batch norm replaced by one of these that has the same tensors."""
        result = module
        if isinstance(module, _BatchNorm):
            settings = module.eps, module.momentum, module.affine, module.track_running_stats
            result = cls(module.num_features, *settings, process_group).train(module.training)
            for name in (*result._parameters, *result._buffers):
                setattr(result, name, getattr(module, name))
        for name, child in list(module.named_children()):
            result.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return result


class LazyBatchNorm1d(_LazyNormBase, BatchNorm1d):
    """A BatchNorm1d that takes `num_features` from its first input."""

    cls_to_become = BatchNorm1d


class LazyBatchNorm2d(_LazyNormBase, BatchNorm2d):
    """A BatchNorm2d that takes `num_features` from its first input."""

    cls_to_become = BatchNorm2d


class LazyBatchNorm3d(_LazyNormBase, BatchNorm3d):
    """A BatchNorm3d that takes `num_features` from its first input."""

    cls_to_become = BatchNorm3d
