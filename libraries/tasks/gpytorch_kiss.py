"""GPyTorch: KISS-GP, whose kernel is interpolated from a grid by sparse matrices."""

import json

import gpytorch
import torch


class Process(gpytorch.models.ExactGP):
    def __init__(self, x, y, likelihood):
        super().__init__(x, y, likelihood)
        self.mean = gpytorch.means.ConstantMean()
        grid = gpytorch.kernels.GridInterpolationKernel(gpytorch.kernels.RBFKernel(), 16, 2)
        self.kernel = gpytorch.kernels.ScaleKernel(grid)

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
x = torch.rand(150, 2)
y = (4 * x).sin().sum(1) + 0.1 * torch.randn(150)
likelihood = gpytorch.likelihoods.GaussianLikelihood()
process = Process(x, y, likelihood)
evidence = gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, process)
optimizer = torch.optim.Adam(process.parameters(), lr=0.1)
losses = []
for step in range(12):
    # The later steps solve by conjugate gradients, which multiply by the sparse matrices.
    with gpytorch.settings.max_cholesky_size(800 if step < 8 else 0):
        optimizer.zero_grad()
        loss = -evidence(process(x), y)
        loss.backward()
    optimizer.step()
    losses.append(loss.item())
with torch.no_grad(), gpytorch.settings.fast_pred_var():
    prediction = likelihood.eval()(process.eval()(0.1 + 0.8 * torch.rand(4, 2)))
    result = {"mean": prediction.mean.tolist(), "variance": prediction.variance.tolist()}
print(json.dumps({"losses": losses, **result}))
