"""Messages between a loader and one worker. A tensor's bytes go straight into its new memory."""

from __future__ import annotations

import io
import pickle
import socket
import struct
from collections.abc import Callable
from typing import Any

from rushlight import _C
from rushlight._core import _dtypes
from rushlight._core._tensor import Tensor

POLL_SECONDS = 0.5

_LENGTH = struct.Struct("Q")


def _empty_bytes(size: int) -> Tensor:
    return _C.empty(size, dtype=_dtypes.uint8, device="cpu")


class _Packer(pickle.Pickler):
    """Sends only a tensor's own elements, where `pickle` would send all the memory it views."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.blocks: list[bytes] = []

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is not Tensor or obj.is_quantized or vars(obj):
            return None
        # A dense tensor keeps the order of its dimensions in memory, such as `channels_last`.
        strides = obj.stride()
        order = sorted(range(obj.ndim), key=lambda dim: -strides[dim])
        in_order = obj.detach().permute(order)
        is_dense = in_order.is_contiguous()
        self.blocks.append(_C._to_bytes(in_order if is_dense else obj))
        geometry = tuple(obj.shape), strides if is_dense else None
        place = str(obj.device)
        return len(self.blocks) - 1, obj.dtype, geometry, place, obj.requires_grad


class _Unpacker(pickle.Unpickler):
    blocks: list[Tensor]

    def persistent_load(self, reference: Any) -> Tensor:
        index, dtype, (shape, strides), device, requires_grad = reference
        flat = self.blocks[index].view(dtype)
        tensor: Tensor = (
            flat.view(shape) if strides is None else flat.as_strided(shape, strides)
        ).data
        return tensor.to(device).requires_grad_(requires_grad)


def pack(message: object) -> list[bytes]:
    """A snapshot of the message, ready to send."""
    file = io.BytesIO()
    packer = _Packer(file)
    packer.dump(message)
    header = pickle.dumps((file.getvalue(), [len(block) for block in packer.blocks]))
    return [_LENGTH.pack(len(header)) + header, *packer.blocks]


class Channel:
    """One end of a socket pair. While it waits it keeps calling `check`, which may raise."""

    def __init__(self, end: socket.socket, check: Callable[[], None]) -> None:
        end.settimeout(POLL_SECONDS)
        self._end = end
        self._check = check

    def _transfer(self, move: Callable[[memoryview], int], buffer: Any) -> None:
        rest = memoryview(buffer)
        while rest:
            try:
                count = move(rest)
            except TimeoutError:
                self._check()
                continue
            if count == 0:
                raise ConnectionResetError("the other process has closed its end")
            rest = rest[count:]

    def send(self, packed: list[bytes]) -> None:
        for part in packed:
            self._transfer(self._end.send, part)

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        self._transfer(self._end.recv_into, data)
        return data

    def receive(self) -> Callable[[], Any]:
        """Reads a whole message, and returns the function that unpacks it."""
        pickled, sizes = pickle.loads(self._read(*_LENGTH.unpack(self._read(_LENGTH.size))))
        unpacker = _Unpacker(io.BytesIO(pickled))
        unpacker.blocks = [_empty_bytes(size) for size in sizes]
        for block in unpacker.blocks:
            self._transfer(self._end.recv_into, block.numpy())
        return unpacker.load
