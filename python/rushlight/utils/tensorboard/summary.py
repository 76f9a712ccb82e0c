"""Values as the records of the package `tensorboard`."""

from __future__ import annotations

import importlib
import io
import wave
from collections.abc import Mapping
from typing import Any

import numpy

import rushlight
from rushlight.utils.tensorboard._values import as_array


def _from_tensorboard(path: str) -> Any:
    return importlib.import_module(f"tensorboard.{path}")


Summary = _from_tensorboard("compat.proto.summary_pb2").Summary
# Buckets that widen by a tenth, from 1e-12 to 1e20 on each side of zero.
_RISING = 1e-12 * 1.1 ** numpy.arange(774)
_DEFAULT_EDGES = numpy.concatenate([-_RISING[::-1], [0], _RISING])


def _one(tag: str, **fields: Any) -> Any:
    return Summary(value=[Summary.Value(tag=tag, **fields)])


def _tensor(tag: str, plugin: str, value: Any, content: bytes = b"") -> Any:
    proto = _from_tensorboard("util.tensor_util").make_tensor_proto(value)
    return _one(
        tag, tensor=proto, metadata={"plugin_data": {"plugin_name": plugin, "content": content}}
    )


def scalar(name: str, tensor: Any, new_style: bool = False, double_precision: bool = False) -> Any:
    """One number."""
    value = float(numpy.asarray(as_array(tensor)).item())
    if not new_style:
        return _one(name, simple_value=value)
    return _tensor(
        name, "scalars", numpy.array(value, "float64" if double_precision else "float32")
    )


def text(tag: str, text: str) -> Any:
    """Markdown."""
    return _tensor(f"{tag}/text_summary", "text", numpy.array([text.encode()]))


def histogram(name: str, values: Any, bins: Any = "tensorflow", max_bins: int | None = None) -> Any:
    """`bins` is as for `numpy.histogram`, or by default logarithmic."""
    flat = numpy.asarray(as_array(values), "float64").ravel()
    if not flat.size:
        raise ValueError(f"the histogram {name!r} has no values")
    is_default = isinstance(bins, str) and bins == "tensorflow"
    counts, edges = numpy.histogram(flat, _DEFAULT_EDGES if is_default else bins)
    starts = numpy.arange(0, len(counts), max(len(counts) // (max_bins or len(counts)), 1))
    counts, edges = numpy.add.reduceat(counts, starts), numpy.append(edges[starts], edges[-1])
    first, last = numpy.flatnonzero(counts)[[0, -1]] if counts.any() else (0, 0)
    moments = {"num": flat.size, "sum": flat.sum(), "sum_squares": flat @ flat}
    # Only right edges are stored, so an empty bucket gives the left edge of the first.
    buckets = {"bucket": [0, *counts[first : last + 1]], "bucket_limit": edges[first : last + 2]}
    return _one(name, histo={"min": flat.min(), "max": flat.max(), **moments, **buckets})


def image(tag: str, tensor: Any, dataformats: str = "NCHW") -> Any:
    """Bytes, or floats from 0 to 1, whose dimensions the letters name. A batch becomes a grid."""
    pixels, order = rushlight.tensor(as_array(tensor), device="cpu"), dataformats.upper()
    if pixels.ndim != len(order):
        raise ValueError(f"the shape {list(pixels.shape)} does not fit dataformats={order!r}")
    for letter in set("NC") - set(order):
        pixels, order = pixels[None], letter + order
    batch = pixels.permute([order.index(letter) for letter in "NCHW"])
    grid = rushlight.vision.utils.make_grid(batch, padding=0)
    levels = grid if grid.dtype is rushlight.uint8 else (grid.float() * 255).clamp(0, 255).byte()
    rushlight.vision.transforms.functional.to_pil_image(levels).save(file := io.BytesIO(), "PNG")
    sizes = dict(zip(("colorspace", "height", "width"), levels.shape, strict=True))
    return _one(tag, image={**sizes, "encoded_image_string": file.getvalue()})


def audio(tag: str, tensor: Any, sample_rate: int = 44100) -> Any:
    """One channel of samples from -1 to 1."""
    samples = (numpy.asarray(as_array(tensor)).ravel().clip(-1, 1) * 32767).astype("<i2")
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, sample_rate, 0, "NONE", ""))
        sound.writeframes(samples.tobytes())
    facts = {"sample_rate": sample_rate, "num_channels": 1, "length_frames": len(samples)}
    return _one(
        tag, audio={**facts, "encoded_audio_string": file.getvalue(), "content_type": "audio/wav"}
    )


def pr_curve(
    tag: str, labels: Any, predictions: Any, num_thresholds: int = 127, weights: Any = None
) -> Any:
    """Precision and recall at evenly spaced thresholds."""
    truth = numpy.asarray(as_array(labels), "float64").ravel()
    places = numpy.floor(numpy.ravel(as_array(predictions)) * (num_thresholds - 1)).astype(int)
    sizes = 1 if weights is None else numpy.ravel(as_array(weights))
    hits, alarms = (
        numpy.bincount(places, share * sizes, num_thresholds)[::-1].cumsum()[::-1]
        for share in (truth, 1 - truth)
    )
    rates = hits / (hits + alarms).clip(1e-7), hits / hits[0].clip(1e-7)
    table = numpy.array([hits, alarms, alarms[0] - alarms, hits[0] - hits, *rates], "float32")
    facts = _from_tensorboard("plugins.pr_curve.plugin_data_pb2").PrCurvePluginData
    return _tensor(
        tag, "pr_curves", table, facts(num_thresholds=num_thresholds).SerializeToString()
    )


def hparams(
    hparam_dict: Mapping[str, Any],
    metric_dict: Mapping[str, Any],
    hparam_domain_discrete: Any = None,
) -> tuple[Any, Any, Any]:
    """The records of an experiment, of the start of one run of it, and of its end."""
    api, names = (_from_tensorboard(f"plugins.hparams.{x}") for x in ("api_pb2", "metadata"))
    data = _from_tensorboard("plugins.hparams.plugin_data_pb2").HParamsPluginData
    experiment = data(experiment={"metric_infos": [{"name": {"tag": tag}} for tag in metric_dict]})
    start, end = data(session_start_info={}), data(session_end_info={"status": api.STATUS_SUCCESS})
    for name, given in hparam_dict.items():
        if (value := given.item() if hasattr(given, "item") else given) is None:
            continue
        if not isinstance(value, (int, float, str)):
            raise ValueError(f"the hyperparameter {name!r} is not a number, a string or a bool")
        kind = (
            "bool" if isinstance(value, bool) else "string" if isinstance(value, str) else "number"
        )
        setattr(start.session_start_info.hparams[name], f"{kind}_value", value)
        info = experiment.experiment.hparam_infos.add(
            name=name, type=f"DATA_TYPE_{kind.upper().replace('NUMBER', 'FLOAT64')}"
        )
        info.domain_discrete.extend((hparam_domain_discrete or {}).get(name, ()))
    tags = names.EXPERIMENT_TAG, names.SESSION_START_INFO_TAG, names.SESSION_END_INFO_TAG
    first, second, third = (
        _one(
            tag,
            metadata={
                "plugin_data": {"plugin_name": "hparams", "content": part.SerializeToString()}
            },
        )
        for tag, part in zip(tags, (experiment, start, end), strict=True)
    )
    return first, second, third
