"""torchmetrics: classification, regression and image scores accumulated over batches."""

import json

import torch
from torchmetrics import MetricCollection
from torchmetrics import classification as C
from torchmetrics import regression as R
from torchmetrics.image import PeakSignalNoiseRatio, StructuralSimilarityIndexMeasure

torch.manual_seed(0)
classes = MetricCollection(
    {
        "accuracy": C.MulticlassAccuracy(4),
        "f1": C.MulticlassF1Score(4),
        "auroc": C.MulticlassAUROC(4),
        "calibration": C.MulticlassCalibrationError(4, n_bins=5),
        "confusion": C.MulticlassConfusionMatrix(4),
    }
)
fits = MetricCollection(
    {
        "mse": R.MeanSquaredError(),
        "r2": R.R2Score(),
        "pearson": R.PearsonCorrCoef(),
        "spearman": R.SpearmanCorrCoef(),
    }
)
images = MetricCollection(
    {
        "psnr": PeakSignalNoiseRatio(data_range=1.0),
        "ssim": StructuralSimilarityIndexMeasure(data_range=1.0),
    }
)
for _ in range(3):
    labels = torch.randint(4, (40,))
    classes((torch.randn(40, 4) + 1.5 * torch.nn.functional.one_hot(labels, 4)).softmax(1), labels)
    truth = torch.randn(40)
    fits.update(truth + 0.5 * torch.randn(40), truth)
    picture = torch.rand(2, 1, 24, 24)
    images.update((picture + 0.1 * torch.randn_like(picture)).clamp(0, 1), picture)
scores = {**classes.compute(), **fits.compute(), **images.compute()}
print(
    json.dumps(
        {
            name: value.flatten().tolist() if value.ndim else value.item()
            for name, value in scores.items()
        }
    )
)
