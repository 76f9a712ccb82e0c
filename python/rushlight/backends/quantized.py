"""The choice of PyTorch's integer kernels. It has no effect: layers compute as its "x86" does."""

engine = "x86"
supported_engines = ["qnnpack", "onednn", "x86", "fbgemm"]
