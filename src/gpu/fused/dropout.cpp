// Dropout in one launch. Its mask is the one that `bernoulli_` would draw.
#include "core/fused/dropout.h"

#include "gpu/fused/dense_launch.h"
#include "gpu/fused/dropping.h"
#include "gpu/fused/families.h"
#include "gpu/philox.h"

namespace rushlight::gpu {
namespace {

RUSHLIGHT_SHARED_STRUCT(DropoutArguments, i64 starts[3]; u64 seed; u64 first_block; i64 count;
                        i64 chance[2]; i64 scale[2];);

std::string write_dropout(const Recipe& recipe) {
  return join({DropoutArguments::source, kNumberSource, kDenseSource, conversions(recipe), kPhilox,
               R"c(
KERNEL void run(GLOBAL char* mask, GLOBAL char* input, GLOBAL char* out, const DropoutArguments args) {
  u32 words[4];
  philox(args.seed, args.first_block + ITEM, 0, words);
  #pragma unroll
  for (int lane = 0; lane < 4; ++lane) {
    const i64 i = (i64)ITEM * 4 + lane;
    if (i >= args.count) break;
    const bool is_kept = UNIT(words[lane]) < number(args.chance);
    AT(u8, mask, args.starts[0] + i) = is_kept;
    if (HAS(1))
      STORED(out, 2)[i] = stored(loaded(STORED(input, 1)[i]) * ((T)is_kept * number(args.scale)));
  }
}
)c"});
}

class GpuDropout final : public DropoutKernels {
 public:
  void draw(const Tensor& mask, double chance) const override {
    if (mask.numel() > 0) drop(mask, reserve_draws(mask, mask.numel(), chance));
  }
  [[nodiscard]] bool draw_and_apply(const Tensor& out, const Tensor& mask, const Tensor& input,
                                    double chance, double scale) const override {
    drop(mask, reserve_draws(mask, mask.numel(), chance), input, out, scale);
    return true;
  }
};

}  // namespace

Draws reserve_draws(const Tensor& model, int64_t count, double chance) {
  const StreamPosition start = take_blocks(gpu_of(model).random_stream(), ceil_div(count, 4));
  return {start.seed, start.block, chance};
}

void drop(const Tensor& mask, const Draws& draws, const Tensor& input, const Tensor& out,
          double scale) {
  const DType dtype = input.defined() ? input.dtype() : float32;
  DropoutArguments arguments{{}, draws.seed, draws.first, mask.numel(), {}, {}};
  store_number(arguments.chance, draws.chance, float32);
  store_number(arguments.scale, scale, float32);
  launch_dense(recipe_for(write_dropout, dtype), 0, mask.numel(),
               ceil_div(mask.numel(), 4 * kGroupSize), {&mask, &input, &out}, arguments);
}

const DropoutKernels& dropout_kernels() {
  static const GpuDropout kernels;
  return kernels;
}

}  // namespace rushlight::gpu
