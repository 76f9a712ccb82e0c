"""The classifiers, their weights, boxes and image files."""

import pytest

import rushlight as torch
from rushlight.vision import io, models, ops, tv_tensors
from rushlight.vision.transforms import v2

pytestmark = pytest.mark.once


@pytest.mark.parametrize("name", models.list_models())
def test_a_classifier_has_its_published_size(name):
    with torch.device("meta"):
        model = models.get_model(name)
        assert model(torch.empty(2, 3, 224, 224)).shape == (2, 1000)
    sizes = [weights.meta["num_params"] for weights in models.get_model_weights(name)]
    assert sum(x.numel() for x in model.parameters()) in sizes


def test_weights_come_from_pytorchs_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    weights, saved = models.MobileNet_V3_Small_Weights.DEFAULT, models.mobilenet_v3_small()
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(saved.state_dict(), tmp_path / "hub/checkpoints" / weights.url.rpartition("/")[2])
    loaded = models.mobilenet_v3_small(weights=weights).state_dict()
    assert loaded["features.1.block.1.fc1.weight"].equal(saved.features[1].block[1].fc1.weight)


def test_nms_keeps_the_best_of_those_that_overlap():
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]])
    scores = torch.tensor([0.8, 0.9, 0.1])
    assert ops.box_iou(boxes, boxes)[0].tolist() == pytest.approx([1, 81 / 119, 0])
    assert ops.nms(boxes, scores, 0.5).tolist() == [1, 2]
    assert ops.batched_nms(boxes, scores, torch.tensor([0, 1, 0]), 0.5).tolist() == [1, 0, 2]


def test_roi_align_samples_a_ramp_at_the_centres_of_its_bins():
    ramp = torch.arange(8.0).expand(1, 1, 8, 8)
    pooled = ops.roi_align(ramp, [torch.tensor([[1.0, 1, 5, 5]])], (1, 2), aligned=True)
    assert pooled.flatten().tolist() == [1.5, 3.5]


@pytest.mark.parametrize("seed", range(4))
def test_boxes_and_masks_move_with_the_image(seed):
    torch.manual_seed(seed)
    mask = torch.zeros(1, 12, 16, dtype=torch.uint8)
    mask[:, 4:7, 5:11] = 1
    boxes = tv_tensors.BoundingBoxes([[5, 4, 11, 7]], format="XYXY", canvas_size=(12, 16))
    steps = v2.Compose([v2.RandomHorizontalFlip(), v2.Pad(2), v2.RandomCrop((12, 16))])
    image, target = steps(
        tv_tensors.Image(mask), {"mask": tv_tensors.Mask(mask), "boxes": boxes, "label": 3}
    )
    assert image.tolist() == target["mask"].tolist()
    assert (ops.masks_to_boxes(image) + torch.tensor([0, 0, 1, 1])).tolist() == target[
        "boxes"
    ].tolist()
    assert (type(target["boxes"]), target["label"]) == (tv_tensors.BoundingBoxes, 3)


def test_a_png_keeps_its_pixels(tmp_path):
    torch.manual_seed(0)
    image = torch.randint(256, (3, 5, 7), dtype=torch.uint8)
    io.write_png(image, tmp_path / "a.png")
    assert io.decode_image(tmp_path / "a.png").equal(image)
    (tmp_path / "b.png").write_text("no picture")
    with pytest.raises(RuntimeError):
        io.read_image(tmp_path / "b.png")
