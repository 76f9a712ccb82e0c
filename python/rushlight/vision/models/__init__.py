"""Image classifiers, with torchvision's names, state-dict keys and published weights."""

from rushlight._imports import _lazy
from rushlight.vision.models._api import Weights as Weights
from rushlight.vision.models._api import WeightsEnum as WeightsEnum
from rushlight.vision.models._api import get_model as get_model
from rushlight.vision.models._api import get_model_builder as get_model_builder
from rushlight.vision.models._api import get_model_weights as get_model_weights
from rushlight.vision.models._api import get_weight as get_weight
from rushlight.vision.models._api import list_models as list_models
from rushlight.vision.models.alexnet import *
from rushlight.vision.models.convnext import *
from rushlight.vision.models.densenet import *
from rushlight.vision.models.efficientnet import *
from rushlight.vision.models.mobilenetv2 import *
from rushlight.vision.models.mobilenetv3 import *
from rushlight.vision.models.resnet import *
from rushlight.vision.models.vgg import *
from rushlight.vision.models.vision_transformer import *

_lazy.export_all(__name__)
_lazy.complete(__name__)
