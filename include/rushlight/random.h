// Random tensors. For a given seed, the CPU draws the same numbers as PyTorch.
// Without a generator, a sampler uses the default one of its tensor's device.
#pragma once

#include <rushlight/creation.h>

#include <memory>

#pragma GCC visibility push(default)
namespace rushlight {

class RandomStream;

/// A shared handle to a stream of random numbers, for one type of device.
class Generator {
 public:
  /// A stream of its own, with a fixed seed.
  explicit Generator(Device device = kCpu);

  [[nodiscard]] Device device() const { return device_; }
  const Generator& manual_seed(uint64_t seed) const;  // NOLINT(modernize-use-nodiscard)
  /// Restarts from an unpredictable seed, and returns that seed.
  uint64_t seed() const;  // NOLINT(modernize-use-nodiscard)
  [[nodiscard]] uint64_t initial_seed() const;
  /// A uint8 vector on the CPU. PyTorch reads a CPU generator's, and the other way round.
  [[nodiscard]] Tensor get_state() const;
  void set_state(const Tensor& state) const;
  /// A generator that continues from here on its own.
  [[nodiscard]] Generator clone_state() const;

  [[nodiscard]] RandomStream& stream() const { return *stream_; }

 private:
  friend Generator default_generator(Device device);
  Generator(Device device, std::shared_ptr<RandomStream> stream)
      : device_(device), stream_(std::move(stream)) {}

  Device device_;
  std::shared_ptr<RandomStream> stream_;
};

Generator default_generator(Device device = kCpu);

/// Restarts the default generators of the CPU and of every other device.
void manual_seed(uint64_t seed);
/// The same with an unpredictable seed, which it returns.
uint64_t seed();
/// These act on the CPU's default generator.
uint64_t initial_seed();
Tensor get_rng_state();
void set_rng_state(const Tensor& state);

/// Uniform on [0, 1).
Tensor rand(IntList size, const TensorOptions& options = {}, const Generator* generator = nullptr,
            Into into = {});
Tensor rand_like(const Tensor& input, const TensorOptions& options = {},
                 MemoryFormat format = preserve_format, const Generator* generator = nullptr);
/// Normal, with mean 0 and variance 1.
Tensor randn(IntList size, const TensorOptions& options = {}, const Generator* generator = nullptr,
             Into into = {});
Tensor randn_like(const Tensor& input, const TensorOptions& options = {},
                  MemoryFormat format = preserve_format, const Generator* generator = nullptr);
Tensor normal(double mean, double std, IntList size, const TensorOptions& options = {},
              const Generator* generator = nullptr, Into into = {});
/// Integers, uniform on [low, high).
Tensor randint(int64_t low, int64_t high, IntList size, const TensorOptions& options = {},
               const Generator* generator = nullptr, Into into = {});
Tensor randint(int64_t high, IntList size, const TensorOptions& options = {},
               const Generator* generator = nullptr, Into into = {});
Tensor randint_like(const Tensor& input, int64_t low, int64_t high,
                    const TensorOptions& options = {}, MemoryFormat format = preserve_format,
                    const Generator* generator = nullptr);
/// The integers from 0 to n - 1, shuffled.
Tensor randperm(int64_t n, const TensorOptions& options = {}, const Generator* generator = nullptr);

// These overwrite `input`, and return it.

Tensor uniform_(const Tensor& input, double from = 0, double to = 1,
                const Generator* generator = nullptr);
Tensor normal_(const Tensor& input, double mean = 0, double std = 1,
               const Generator* generator = nullptr);
/// Integers on [from, to). Without `to`, up to where the dtype stops holding them all.
Tensor random_(const Tensor& input, int64_t from, std::optional<int64_t> to,
               const Generator* generator = nullptr);
Tensor random_(const Tensor& input, const Generator* generator = nullptr);
/// 1 with chance `p`, and otherwise 0.
Tensor bernoulli_(const Tensor& input, const Operand& p = 0.5,
                  const Generator* generator = nullptr);
Tensor exponential_(const Tensor& input, double rate = 1, const Generator* generator = nullptr);
Tensor cauchy_(const Tensor& input, double median = 0, double sigma = 1,
               const Generator* generator = nullptr);
/// `mean` and `std` are those of the logarithm.
Tensor log_normal_(const Tensor& input, double mean = 1, double std = 2,
                   const Generator* generator = nullptr);
/// The number of trials up to the first success.
Tensor geometric_(const Tensor& input, double p, const Generator* generator = nullptr);

// These draw one value for each element of their parameters. Their gradients are zero.

/// At least one of the two is a tensor.
Tensor normal(const Operand& mean, const Operand& std, const Generator* generator = nullptr,
              Into into = {});
Tensor bernoulli(const Tensor& p, const Generator* generator = nullptr, Into into = {});
Tensor poisson(const Tensor& rate, const Generator* generator = nullptr);
Tensor binomial(const Tensor& count, const Tensor& p, const Generator* generator = nullptr);
/// Gamma with scale 1. It has a first derivative in the shape.
Tensor standard_gamma(const Tensor& shape, const Generator* generator = nullptr);
/// Dirichlet along the last dimension. It has a first derivative in the concentration.
Tensor sample_dirichlet(const Tensor& concentration, const Generator* generator = nullptr);

/// Positions in a vector, or in each row of a matrix, drawn in proportion to their weights.
Tensor multinomial(const Tensor& weights, int64_t samples, bool replacement = false,
                   const Generator* generator = nullptr);

}  // namespace rushlight
#pragma GCC visibility pop
