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
    code = "import sys; sys.modules['tensorboardX'] = None; import rushlight.utils.tensorboard"
    assert "rushlight[tensorboard]" in python("-c", code, status=1).stderr
