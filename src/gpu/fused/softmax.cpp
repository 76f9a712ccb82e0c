// Softmax and its gradient, with a team of threads for each row.
#include "core/fused/softmax.h"

#include "gpu/fused/dense_launch.h"
#include "gpu/fused/families.h"

namespace rushlight::gpu {
namespace {

RUSHLIGHT_SHARED_STRUCT(SoftmaxArguments, i64 starts[3]; i64 rows; i64 length; i64 team;
                        i64 logarithm;);

constexpr std::string_view kSoftmax = R"c(
#define EACH for (i64 i = member; i < length; i += team)

KERNEL void run(GLOBAL char* first, GLOBAL char* second, GLOBAL char* third, const SoftmaxArguments args) {
  SHARED T parts[GROUP_SIZE];
  const u32 thread = THREAD, team = args.team, member = thread % team;
  const i64 row = (i64)GROUP * (GROUP_SIZE / team) + thread / team;
  const i64 length = row < args.rows ? args.length : 0;
  GLOBAL T* out = DATA(first, 0) + row * length;
  GLOBAL T* in = DATA(second, 1) + row * length;
  T total = 0;
#if BACKWARD
  GLOBAL T* result = DATA(third, 2) + row * length;
  EACH if (in[i] != 0) total += args.logarithm ? in[i] : in[i] * result[i];
  FOLD(total, PLUS)
  EACH {
    const T slope = args.logarithm ? in[i] - exp(result[i]) * total : result[i] * (in[i] - total);
    out[i] = total == 0 && in[i] == 0 ? 0 : slope;
  }
#else
  T peak = -INFINITE;
  EACH peak = fmax(peak, in[i]);
  FOLD(peak, fmax)
  EACH total += exp(in[i] - peak);
  FOLD(total, PLUS)
  const T factor = args.logarithm ? log(total) : 1 / total;
  EACH out[i] = args.logarithm ? (in[i] - peak) - factor : exp(in[i] - peak) * factor;
#endif
}
)c";

std::string write_softmax(const Recipe& recipe) {
  return join({SoftmaxArguments::source, kDenseSource, kFoldSource, "#define BACKWARD ",
               recipe.variant, kSoftmax});
}

// `result` is undefined in the forward pass.
void launch(const Tensor& out, const Tensor& input, const Tensor& result, bool logarithm) {
  const int64_t team = folding_team(out.size(1));
  launch_dense({write_softmax, out.dtype()}, result.defined() ? 1 : 0, 0,
               ceil_div(out.size(0), kGroupSize / team), {&out, &input, &result},
               SoftmaxArguments{{}, out.size(0), out.size(1), team, logarithm ? 1 : 0});
}

class GpuSoftmax final : public SoftmaxKernels {
 public:
  void forward(const Tensor& out, const Tensor& input, bool logarithm) const override {
    launch(out, input, {}, logarithm);
  }
  void backward(const Tensor& input_grad, const Tensor& grad, const Tensor& result,
                bool logarithm) const override {
    launch(input_grad, grad, result, logarithm);
  }
};

}  // namespace

const SoftmaxKernels& softmax_kernels() {
  static const GpuSoftmax kernels;
  return kernels;
}

}  // namespace rushlight::gpu
