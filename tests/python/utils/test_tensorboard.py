"""`utils.tensorboard`, read back from the file that it writes."""

import struct

import pytest

import rushlight as torch

pytestmark = pytest.mark.once


def summaries(path):
    from tensorboardX.proto.event_pb2 import Event

    data = path.read_bytes()
    while data:  # each record is a length, a checksum, an event and another checksum
        (length,) = struct.unpack_from("<Q", data)
        yield from Event.FromString(data[12 : 12 + length]).summary.value
        data = data[16 + length :]


def test_tensors_of_any_kind_are_logged(tmp_path):
    from rushlight.utils.tensorboard import SummaryWriter

    weight = torch.nn.Parameter(torch.arange(4.0))
    with SummaryWriter(tmp_path) as writer:
        writer.add_scalar("loss", weight.mean().bfloat16(), 3)
        writer.add_histogram("weight", values=weight)
        writer.add_image("picture", torch.zeros(3, 2, 5))
        assert writer.get_logdir() == str(tmp_path)
        with pytest.raises(NotImplementedError, match="add_text"):
            writer.add_graph(torch.nn.ReLU(), weight)
    loss, histogram, picture = summaries(next(tmp_path.iterdir()))
    assert (loss.simple_value, histogram.histo.sum, picture.image.width) == (1.5, 6, 5)


def test_the_extra_is_named_when_it_is_missing(python):
    code = "import sys; sys.modules['tensorboardX'] = sys.modules['tensorboard'] = None"
    code += "; import rushlight.utils.tensorboard"
    assert "rushlight[tensorboard]" in python("-c", code, status=1).stderr


def test_tensorboard_alone_writes_what_it_reads(python, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    program = """
import sys; sys.modules["tensorboardX"] = None
import rushlight as torch
from rushlight.utils.tensorboard import SummaryWriter
with SummaryWriter("log") as writer:
    writer.add_scalar("loss", torch.tensor(1.5).bfloat16(), 3)
    writer.add_scalars("both", {"a": 1, "b": 2})
    writer.add_histogram("weight", torch.arange(4.0, requires_grad=True))
    writer.add_images("pictures", torch.zeros(2, 3, 2, 5))
    writer.add_audio("sound", torch.zeros(1, 9))
    writer.add_text("note", "café")
    writer.add_pr_curve("curve", torch.tensor([0, 1]), torch.tensor([0.2, 0.7]))
    writer.add_hparams({"rate": 0.1, "name": "a"}, {"score": 2}, run_name="trial")
    writer.add_embedding(torch.eye(2), ["a", "b"])
"""
    python("-c", program)
    log, trial = (EventAccumulator(str(tmp_path / x)).Reload() for x in ("log", "log/trial"))
    assert [(x.step, x.value) for x in log.Scalars("loss")] == [(3, 1.5)]
    assert log.Histograms("weight")[0].histogram_value.sum == 6
    assert (log.Images("pictures")[0].width, log.Audio("sound")[0].length_frames) == (10, 9)
    assert log.Tensors("note/text_summary")[0].tensor_proto.string_val == ["café".encode()]
    assert trial.Scalars("score")[0].value == 2
