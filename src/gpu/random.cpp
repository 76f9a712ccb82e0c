// Random numbers from Philox4x32-10, keyed by the seed. The stream is a sequence of blocks of four
// words, of which each thread makes one, so it is the same on every device.
#include <bit>
#include <cstring>

#include "gpu/gpu_backend.h"
#include "gpu/philox.h"
#include "scalar/rejection.h"

namespace rushlight::gpu {
namespace {

RUSHLIGHT_SHARED_STRUCT(RandomArguments, u64 seed; u64 first_block; i64 start; i64 count;
                        i64 parameters[2][2];);

// A sampler defines `fill`, which turns a block into LANES values.
constexpr std::string_view kSample = R"(
KERNEL void run(GLOBAL char* out, GLOBAL char* unused1, GLOBAL char* unused2, GLOBAL char* unused3,
                const RandomArguments args) {
  const i64 item = (i64)GROUP * GROUP_SIZE + THREAD;
  u32 words[4];
  philox(args.seed, args.first_block + item, 0, words);
  T values[LANES];
  fill(values, words, number(args.parameters[0]), number(args.parameters[1]));
  #pragma unroll
  for (int lane = 0; lane < LANES; ++lane) {
    const i64 i = item * LANES + lane;
    if (i < args.count) AT(Stored0, out, args.start + i * sizeof(Stored0)) = stored(values[lane]);
  }
}
)";

constexpr std::string_view kUnit = R"(
FUNCTION T unit(const u32* words, int i) {
  return LANES == 4 ? (words[i] >> 8) * REAL(0x1p-24) : (LONG_WORD(i % 2) >> 11) * REAL(0x1p-53);
}
)";

std::string sampler_source(const Recipe& recipe, std::string_view fill) {
  return join({RandomArguments::source, kNumberSource, conversions(recipe), kPhilox,
               is_inexact(recipe.compute) ? kUnit : "", fill, kSample});
}

// Rounding can reach `high`, which is not in the range.
std::string write_uniform(const Recipe& recipe) {
  return sampler_source(recipe, R"(
FUNCTION void fill(T* values, const u32* words, T low, T high) {
  for (int i = 0; i < LANES; ++i) {
    const T value = fma(unit(words, i), high - low, low);
    values[i] = loaded(stored(value)) >= loaded(stored(high)) ? low : value;
  }
}
)");
}

std::string write_normal(const Recipe& recipe) {
  return sampler_source(recipe, R"(
FUNCTION void fill(T* values, const u32* words, T mean, T deviation) {
  for (int i = 0; i < LANES; i += 2) {
    const T radius = sqrt(-2 * log(1 - unit(words, i))) * deviation;
    const T half_turns = 2 * unit(words, i + 1);
    values[i] = radius * cospi(half_turns) + mean;
    values[i + 1] = radius * sinpi(half_turns) + mean;
  }
}
)");
}

std::string write_integers(const Recipe& recipe) {
  return sampler_source(recipe, R"(
FUNCTION void fill(T* values, const u32* words, T low, T count) {
  for (int i = 0; i < LANES; ++i) values[i] = (u64)low + (count == 0 ? LONG_WORD(i) : LONG_WORD(i) % (u64)count);
}
)");
}

constexpr int64_t kShuffleRounds = 24;

// A Feistel network with random keys permutes the numbers of an even count of bits. Applying it
// until the number is in range again permutes the range, with no sort and no order among threads.
std::string write_permutation(const Recipe& /*recipe*/) {
  return join({RandomArguments::source, kPhilox, "#define ROUNDS ", kShuffleRounds, R"(
KERNEL void run(GLOBAL char* out, GLOBAL char* unused1, GLOBAL char* unused2, GLOBAL char* unused3,
                const RandomArguments args) {
  const i64 item = (i64)GROUP * GROUP_SIZE + THREAD;
  if (item >= args.count) return;
  u32 keys[ROUNDS];
  #pragma unroll
  for (int i = 0; i < ROUNDS / 4; ++i) philox(args.seed, args.first_block + i, 0, keys + 4 * i);
  const int bits = args.parameters[0][0];
  const u32 mask = ((u64)1 << bits) - 1;
  u64 value = item;
  do {
    u32 high = value >> bits, low = value & mask;
    #pragma unroll
    for (int i = 0; i < ROUNDS; ++i) {
      u32 noise = (low ^ keys[i]) * 0xD2511F53u;
      noise = (noise ^ (noise >> 15)) * 0xCD9E8D57u;
      const u32 mixed = (high ^ noise ^ (noise >> 16)) & mask;
      high = low;
      low = mixed;
    }
    value = (u64)high << bits | low;
  } while (value >= args.count);
  // The network's own permutations are all even.
  if (args.count > 1 && value < 2) value ^= keys[0] >> 31;
  AT(i64, out, args.start + item * 8) = value;
}
)"});
}

RUSHLIGHT_SHARED_STRUCT(RejectionArguments, u64 seed; u64 first_block; i64 count; i64 starts[3];);

// An element cannot know how many draws it needs, so it takes one block and branches off from it.
std::string write_rejection(const Recipe& recipe) {
  return join({RejectionArguments::source, kPhilox, R"(
typedef struct { u64 seed, block; u32 branch; } Draws;
FUNCTION T next_unit(Draws* draws) {
  u32 words[4];
  philox(draws->seed, draws->block, draws->branch++, words);
  return sizeof(T) == 4 ? (words[0] >> 8) * REAL(0x1p-24) : (LONG_WORD(0) >> 11) * REAL(0x1p-53);
}
FUNCTION T next_normal(Draws* draws) {
  const T radius = sqrt(-2 * log(1 - next_unit(draws)));
  return radius * cospi(2 * next_unit(draws));
}
)",
               scalar::rejection::kSource, "\n#define LAW ", recipe.variant, R"(
KERNEL void run(GLOBAL char* out, GLOBAL char* first, GLOBAL char* second, GLOBAL char* unused,
                const RejectionArguments args) {
  const i64 item = (i64)GROUP * GROUP_SIZE + THREAD;
  if (item >= args.count) return;
  Draws draws = {args.seed, args.first_block + item, 0};
  const i64 offset = item * sizeof(T);
  AT(T, out, args.starts[0] + offset) = draw_from(
      LAW, &draws, AT(T, first, args.starts[1] + offset), AT(T, second, args.starts[2] + offset));
}
)"});
}

// A stream serves every device of its type, so each sampler runs where its output is.
class PhiloxStream final : public RandomStream {
 public:
  explicit PhiloxStream(StreamPosition position) : position_(position) {}

  std::unique_ptr<RandomStream> clone() override { return std::make_unique<PhiloxStream>(take(0)); }
  void seed(uint64_t seed) override { move_to({seed, 0}); }
  uint64_t initial_seed() override { return take(0).seed; }

  // The state is the seed and the number of words drawn, which is also PyTorch's layout.
  std::vector<uint8_t> state() override {
    const StreamPosition now = take(0);
    const auto bytes = std::bit_cast<std::array<uint8_t, sizeof(StreamPosition)>>(
        StreamPosition{now.seed, now.block * 4});
    return {bytes.begin(), bytes.end()};
  }

  void set_state(std::span<const uint8_t> bytes) override {
    std::array<uint64_t, 2> fields{};
    if (bytes.size() != sizeof(fields)) {
      fail("set_state: the RNG state of a GPU's generator has ", sizeof(fields), " bytes, not ",
           bytes.size(), "; pass what get_state() gave for the same type of device");
    }
    std::memcpy(fields.data(), bytes.data(), sizeof(fields));
    if (fields[1] % 4 != 0)
      fail("set_state: the offset must be a multiple of 4, not ", fields[1],
           "; the bytes are damaged");
    move_to({fields[0], fields[1] / 4});
  }

  void uniform(const Tensor& out, double low, double high) override {
    fill(write_uniform, out, {low, high});
  }

  void normal(const Tensor& out, double mean, double deviation, bool /*singly*/) override {
    fill(write_normal, out, {mean, deviation});
  }

  void integers(const Tensor& out, int64_t low, uint64_t count, bool /*wide*/) override {
    fill(write_integers, out, {low, static_cast<int64_t>(count)});
  }

  void permutation(const Tensor& out) override {
    const int64_t count = out.numel();
    if (count == 0) return;
    // A network on fewer than eight bits reaches too few permutations.
    const int64_t half_bits =
        std::max<int64_t>(4, (std::bit_width(static_cast<uint64_t>(count - 1)) + 1) / 2);
    const auto [seed, first_block] = take(kShuffleRounds / 4);
    gpu_of(out).launch(
        {write_permutation, int64}, ceil_div(count, kGroupSize), {place_of(out).buffer},
        RandomArguments{seed, first_block, place_of(out).offset, count, {{half_bits}}});
  }

  void sample(Law law, const Tensor& out, const Tensor& first, const Tensor& second) override {
    const int64_t count = out.numel();
    if (count == 0) return;
    Recipe recipe{write_rejection, out.dtype()};
    recipe.variant = static_cast<uint16_t>(law);
    const auto [seed, first_block] = take(count);
    const Place to = place_of(out);
    const Place a = place_of(first);
    const Place b = place_of(second);
    gpu_of(out).launch(
        recipe, ceil_div(count, kGroupSize), {to.buffer, a.buffer, b.buffer},
        RejectionArguments{seed, first_block, count, {to.offset, a.offset, b.offset}});
  }

  [[nodiscard]] DType draws_for(DType dtype) const override {
    return dtype == float64 ? float64 : float32;
  }

  void accumulate(const Tensor& totals, const Tensor& weights) const override {
    const Geometry rows = contiguous_geometry({weights.shape()[0], weights.shape()[1], 1});
    gpu_of(totals).scan(Reduction::Sum, alias(totals, Geometry(rows)),
                        alias(weights, {rows.sizes, rows.strides, weights.storage_offset()}));
  }

  StreamPosition take(int64_t blocks) {
    const std::scoped_lock lock(mutex_);
    return {position_.seed, std::exchange(position_.block, position_.block + blocks)};
  }

 private:
  void move_to(StreamPosition position) {
    const std::scoped_lock lock(mutex_);
    position_ = position;
  }

  void fill(Writer write, const Tensor& out, const std::array<Scalar, 2>& parameters) {
    const int64_t count = out.numel() * (out.is_complex() ? 2 : 1);
    if (count == 0) return;
    const DType part = real_dtype(out.dtype());
    Recipe recipe = recipe_for(write, part);
    recipe.lanes = element_size(part) == 8 ? 2 : 4;
    const int64_t blocks = ceil_div(count, recipe.lanes);
    const auto [seed, first_block] = take(blocks);
    RandomArguments arguments{seed, first_block, place_of(out).offset, count, {}};
    for (size_t i = 0; i < parameters.size(); ++i)
      store_number(arguments.parameters[i], parameters[i], recipe.compute);
    gpu_of(out).launch(recipe, ceil_div(blocks, kGroupSize), {place_of(out).buffer}, arguments);
  }

  std::mutex mutex_;
  StreamPosition position_;
};

}  // namespace

std::unique_ptr<RandomStream> new_random_stream() {
  return std::make_unique<PhiloxStream>(StreamPosition{unpredictable_seed(), 0});
}

StreamPosition take_blocks(RandomStream& stream, int64_t blocks) {
  return static_cast<PhiloxStream&>(stream).take(blocks);
}

RandomStream& GpuBackend::random_stream() {
  fork_guard_.check(device_);
  return *random_stream_;
}

}  // namespace rushlight::gpu
