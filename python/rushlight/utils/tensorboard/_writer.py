"""The writer that stands on the package `tensorboard`."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy

from rushlight.utils.tensorboard import summary
from rushlight.utils.tensorboard._values import as_array, refuse_graph
from rushlight.utils.tensorboard.summary import _from_tensorboard

_Step = int | None
_Time = float | None


class FileWriter:
    """One file of events, which a thread writes."""

    def __init__(self, log_dir: str, *options: Any) -> None:
        writing = _from_tensorboard("summary.writer.event_file_writer")
        self.event_writer = writing.EventFileWriter(log_dir, *options)

    def add_event(self, step: _Step = None, walltime: _Time = None, **fields: Any) -> None:
        """Queues an event with these fields."""
        kind = _from_tensorboard("compat.proto.event_pb2").Event
        moment = time.time() if walltime is None else walltime
        self.event_writer.add_event(kind(wall_time=moment, step=int(step or 0), **fields))

    def add_summary(self, summary: Any, global_step: _Step = None, walltime: _Time = None) -> None:
        """Queues a record."""
        self.add_event(global_step, walltime, summary=summary)


class SummaryWriter:
    """Writes scalars, images, histograms and more to `log_dir`, by default a new one in runs/."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        default = f"runs/{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        self.log_dir = os.fspath(log_dir or default)
        self._options = max_queue, flush_secs, filename_suffix
        self._files: dict[str, FileWriter] = {}
        first = self._get_file_writer()
        if purge_step is not None:
            first.add_event(purge_step, file_version="brain.Event:2")
            first.add_event(purge_step, session_log={"status": "START"})

    def _get_file_writer(self, run: str = "") -> FileWriter:
        if run not in self._files:
            self._files[run] = FileWriter(os.path.join(self.log_dir, run), *self._options)
        return self._files[run]

    def _add(self, record: Any, step: _Step, walltime: _Time, run: str = "") -> None:
        self._get_file_writer(run).add_summary(record, step, walltime)

    def get_logdir(self) -> str:
        """The folder that holds the log."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: _Step = None,
        walltime: _Time = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """One number."""
        self._add(
            summary.scalar(tag, scalar_value, new_style, double_precision), global_step, walltime
        )

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: _Step = None,
        walltime: _Time = None,
    ) -> None:
        """Several curves in one chart, each as a run of its own."""
        for tag, value in tag_scalar_dict.items():
            run = f"{main_tag.replace('/', '_')}_{tag}"
            self._add(summary.scalar(main_tag, value), global_step, walltime, run)

    def add_text(
        self, tag: str, text_string: str, global_step: _Step = None, walltime: _Time = None
    ) -> None:
        """Markdown."""
        self._add(summary.text(tag, text_string), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: _Step = None,
        bins: Any = "tensorflow",
        walltime: _Time = None,
        max_bins: int | None = None,
    ) -> None:
        """`bins` is as for `numpy.histogram`, or by default logarithmic."""
        self._add(summary.histogram(tag, values, bins, max_bins), global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: _Step = None,
        walltime: _Time = None,
        dataformats: str = "CHW",
    ) -> None:
        """Bytes, or floats from 0 to 1. It needs Pillow."""
        self._add(summary.image(tag, img_tensor, dataformats), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: _Step = None,
        walltime: _Time = None,
        dataformats: str = "NCHW",
    ) -> None:
        """A batch, as a grid."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: _Step = None,
        close: bool = True,
        walltime: _Time = None,
    ) -> None:
        """A figure of matplotlib's, or a list of them."""
        from matplotlib import pyplot
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        pictures = []
        for each in figure if isinstance(figure, list) else [figure]:
            canvas: Any = FigureCanvasAgg(each)
            canvas.draw()
            pictures.append(numpy.asarray(canvas.buffer_rgba())[..., :3])
            if close:
                pyplot.close(each)
        self.add_image(tag, numpy.stack(pictures), global_step, walltime, "NHWC")

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: _Step = None,
        sample_rate: int = 44100,
        walltime: _Time = None,
    ) -> None:
        """One channel of samples from -1 to 1."""
        self._add(summary.audio(tag, snd_tensor, sample_rate), global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: _Step = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: _Time = None,
    ) -> None:
        """Precision and recall at evenly spaced thresholds."""
        self._add(
            summary.pr_curve(tag, labels, predictions, num_thresholds, weights),
            global_step,
            walltime,
        )

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: str | None = None,
        global_step: _Step = None,
    ) -> None:
        """The settings of one run and its results, in a folder of their own."""
        records = [*summary.hparams(hparam_dict, metric_dict, hparam_domain_discrete)]
        with SummaryWriter(os.path.join(self.log_dir, run_name or str(time.time()))) as run:
            for record in records + [summary.scalar(*result) for result in metric_dict.items()]:
                run._add(record, global_step, None)

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: None = None,
        global_step: _Step = None,
        tag: str = "default",
        metadata_header: Any = None,
    ) -> None:
        """The rows of a matrix, with a label or a list of labels for each, for the projector."""
        if label_img is not None:
            raise NotImplementedError("add_embedding: label_img needs the package tensorboardX")
        if metadata is not None and len(metadata) != len(mat):
            raise ValueError(f"add_embedding: there are {len(metadata)} labels for {len(mat)} rows")
        name = f"{global_step or 0:05}/{tag.replace('/', '%2f')}"
        (folder := Path(self.log_dir, name)).mkdir(parents=True, exist_ok=True)
        numpy.savetxt(folder / "tensors.tsv", as_array(mat), "%s", "\t")
        entry = {
            "tensor_name": f"{tag}:{global_step or 0:05}",
            "tensor_path": f"{name}/tensors.tsv",
        }
        if metadata is not None:
            rows = (
                [metadata_header, *metadata]
                if metadata_header
                else [[x] for x in as_array(metadata)]
            )
            lines = "".join("\t".join(map(str, row)) + "\n" for row in rows)
            (folder / "metadata.tsv").write_text(lines, encoding="utf-8")
            entry["metadata_path"] = f"{name}/metadata.tsv"
        config = _from_tensorboard("plugins.projector").ProjectorConfig(embeddings=[entry])
        with open(Path(self.log_dir, "projector_config.pbtxt"), "a", encoding="utf-8") as file:
            file.write(str(config))

    add_graph = refuse_graph

    def flush(self) -> None:
        """Waits until all that was added is in the files."""
        for file in self._files.values():
            file.event_writer.flush()

    def close(self) -> None:
        """Flushes and closes the files. Adding more opens a new one."""
        while self._files:
            self._files.popitem()[1].event_writer.close()

    def __enter__(self) -> SummaryWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
