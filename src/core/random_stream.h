// A device's source of random numbers. The other samplers are composed from these in src/ops.
#pragma once

#include <rushlight/tensor.h>

#include <memory>
#include <span>
#include <vector>

namespace rushlight {

/// Distributions that take a varying number of draws per value; see scalar/rejection.h.
enum class Law : uint8_t { Poisson, Gamma, LogGamma, Binomial };

/// Each sampler fills `out` in the order of its memory, which is dense. The parts of a complex
/// number are drawn one after the other. A stream may be used by several threads.
class RandomStream {
 public:
  virtual ~RandomStream() = default;

  virtual std::unique_ptr<RandomStream> clone() = 0;
  virtual void seed(uint64_t seed) = 0;
  virtual uint64_t initial_seed() = 0;
  virtual std::vector<uint8_t> state() = 0;
  /// Throws, and changes nothing, unless `state()` could have given these bytes.
  virtual void set_state(std::span<const uint8_t> bytes) = 0;

  /// Floats on [low, high).
  virtual void uniform(const Tensor& out, double low, double high) = 0;
  /// `singly` asks for the method that PyTorch keeps for small and scattered tensors.
  virtual void normal(const Tensor& out, double mean, double deviation, bool singly) = 0;
  /// int64 values on [low, low + count), where a count of 0 means 2^64. Unless `wide`, 32 random
  /// bits for each are enough.
  virtual void integers(const Tensor& out, int64_t low, uint64_t count, bool wide) = 0;
  /// The positions of a contiguous int64 vector, in random order.
  virtual void permutation(const Tensor& out) = 0;
  /// One value for each pair of parameters. All are contiguous, and of the device's best float.
  virtual void sample(Law law, const Tensor& out, const Tensor& first, const Tensor& second) = 0;

  /// The precision of the draws from which a composed sampler makes values of `dtype`.
  [[nodiscard]] virtual DType draws_for(DType dtype) const = 0;
  /// The running totals of a contiguous matrix's rows, rounded as multinomial's stream needs.
  virtual void accumulate(const Tensor& totals, const Tensor& weights) const = 0;
};

uint64_t unpredictable_seed();

}  // namespace rushlight
