// Runs the network that export.py trained in Python, and checks that it gives Python's outputs.
//
//   classify [model.safetensors [sample.safetensors]]
#include <rushlight/rushlight.h>

#include <iostream>

using namespace rushlight;
namespace F = rushlight::functional;

namespace {

// The names are those of the Python model's state_dict.
Tensor forward(const safetensors::Contents& model, const Tensor& images) {
  Tensor x = F::conv2d(images, model.at("conv.weight"), model.at("conv.bias"), /*stride=*/1,
                       /*padding=*/1);
  x = F::batch_norm(x, model.at("norm.running_mean"), model.at("norm.running_var"),
                    model.at("norm.weight"), model.at("norm.bias"));
  x = F::max_pool2d(x.relu(), 2);
  return F::linear(x.flatten(1), model.at("head.weight"), model.at("head.bias"));
}

bool agrees_with_python(const safetensors::Contents& model, const safetensors::Contents& sample) {
  const Tensor logits = forward(model, sample.at("images"));
  const Tensor answers = logits.argmax(1);
  std::cout << "first answers " << answers[Slice{None, 10}] << '\n'
            << "held-out accuracy "
            << (answers == sample.at("labels")).float_().mean().item<float>() << '\n'
            << "largest difference from Python "
            << (logits - sample.at("logits")).abs().max().item<float>() << '\n';
  return allclose(logits, sample.at("logits"), /*rtol=*/1e-5, /*atol=*/1e-5);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const auto model = safetensors::load(argc > 1 ? argv[1] : "model.safetensors");
    const auto sample = safetensors::load(argc > 2 ? argv[2] : "sample.safetensors");
    return agrees_with_python(model, sample) ? 0 : 1;
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
