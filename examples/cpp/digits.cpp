// Trains a small network on the UCI handwritten digits, which export.py writes to a file.
//
//   digits [digits.safetensors]
#include <rushlight/rushlight.h>

#include <cmath>
#include <iostream>

using namespace rushlight;
namespace F = rushlight::functional;

namespace {

constexpr int kEpochs = 40;
constexpr int64_t kBatch = 32;
constexpr int64_t kHidden = 64;
constexpr int64_t kClasses = 10;

struct Linear {
  Linear(int64_t inputs, int64_t outputs)
      : weight((randn({outputs, inputs}) * std::sqrt(2.0 / inputs)).requires_grad_()),
        bias(zeros({outputs}, {.requires_grad = true})) {}
  Tensor operator()(const Tensor& input) const { return F::linear(input, weight, bias); }

  Tensor weight;
  Tensor bias;
};

struct Network {
  explicit Network(int64_t pixels) : hidden(pixels, kHidden), head(kHidden, kClasses) {}
  Tensor operator()(const Tensor& images) const { return head(hidden(images).relu()); }
  std::vector<Tensor> parameters() const {
    return {hidden.weight, hidden.bias, head.weight, head.bias};
  }

  Linear hidden;
  Linear head;
};

double accuracy(const Network& network, const Tensor& images, const Tensor& labels) {
  const no_grad guard;
  return (network(images).argmax(1) == labels).float_().mean().item<double>();
}

void train(const std::string& path) {
  const safetensors::Contents digits = safetensors::load(path);
  const Tensor images = digits.at("images").flatten(1);
  const Tensor labels = digits.at("labels");

  manual_seed(0);
  const Tensor order = randperm(images.size(0));
  const Tensor held_out = order[Slice{None, order.size(0) / 5}];
  const Tensor training = order[Slice{held_out.size(0)}];

  const Network network(images.size(1));
  optim::SGD optimizer(network.parameters(), {.lr = 0.05, .momentum = 0.9});
  for (int epoch = 1; epoch <= kEpochs; ++epoch) {
    std::vector<Tensor> losses;
    for (const Tensor& rows : training[randperm(training.size(0))].split(kBatch)) {
      optimizer.zero_grad();
      const Tensor loss = F::cross_entropy(network(images[rows]), labels[rows]);
      loss.backward();
      optimizer.step();
      losses.push_back(loss.detach());
    }
    if (epoch % 5 == 0)
      std::cout << "epoch " << epoch << "  loss " << stack(losses).mean().item<float>() << '\n';
  }
  std::cout << "held-out accuracy " << accuracy(network, images[held_out], labels[held_out])
            << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  try {
    train(argc > 1 ? argv[1] : "digits.safetensors");
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
