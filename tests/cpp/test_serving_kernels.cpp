// The kernels behind pretrained models, against float64. These also run on emulated processors.
#include "core/backend.h"
#include "core/fused/quantized.h"
#include "harness.h"

using namespace rushlight;

namespace {

// A row of words for each output, as Note [Packed weights] has them.
Tensor in_panels(const Tensor& rows) {
  return unflatten(rows, 0, {-1, kPanelOutputs}).mT().contiguous();
}

}  // namespace

TEST(products_of_any_number_of_rows) {
  manual_seed(0);
  for (const DType dtype : {float32, bfloat16, float16}) {
    const Tensor weight = randn({131, 150}).to(dtype);
    const Tensor bias = randn(131).to(dtype);
    for (const int64_t rows : {1, 3, 7, 40}) {
      const Tensor x = randn({rows, 150}).to(dtype);
      const Tensor expected = F::linear(x.double_(), weight.double_(), bias.double_());
      const double relative = dtype == float32 ? 1e-5 : 0x1p-7;
      harness::check_close("by columns", F::linear(x, weight, bias).double_(), expected, relative,
                           1e-4);
      harness::check_close("by rows", F::linear(x, weight.mT().contiguous().mT(), bias).double_(),
                           expected, relative, 1e-4);
    }
  }
}

TEST(products_in_integers_are_exact) {
  manual_seed(0);
  for (const int64_t bits : {8, 4}) {
    const Tensor codes = randint(-(1 << (bits - 1)), 1 << (bits - 1), {80, 64});
    Tensor words = view((bits == 4 ? codes + 8 : codes).to(int8), int32);
    if (bits == 4) words = slice(words, 1, 0, None, 2) + (slice(words, 1, 1, None, 2) * 16);
    const GroupedWeight weight{in_panels(words), view(ones({5, 2, 16}, {bfloat16}), int16),
                               view(ones(64), int32), bits};
    for (const int64_t rows : {1, 9}) {
      const Tensor x = randint(-127, 128, {rows, 64}).float_();
      slice(x, 1, 0, None, 32).fill_(127);  // so that rounding loses nothing
      const Tensor out = empty({rows, 80});
      cpu_backend().fused().quantized->grouped_linear(out, x, weight, {});
      CHECK(equal(out, F::linear(x, codes.float_())));
    }
  }
}

TEST(convolutions_in_either_layout) {
  manual_seed(0);
  for (const MemoryFormat format : {contiguous_format, channels_last}) {
    const Tensor x = randn({2, 40, 15, 17}).contiguous(format);
    for (const int64_t groups : {1, 40}) {
      const Tensor weight = randn({40, 40 / groups, 3, 3});
      const auto convolved = [groups](const Tensor& image, const Tensor& filters) {
        return F::conv2d(image, filters, {}, 1, 1, 1, groups).double_();
      };
      harness::check_close("conv2d", convolved(x, weight), convolved(x.double_(), weight.double_()),
                           1e-5, 1e-4);
    }
  }
}

TEST(a_batch_of_transforms_has_the_bits_of_each_alone) {
  manual_seed(0);
  const Tensor signals = randn({21, 30});
  const Tensor spectra = fft::rfft(signals);
  CHECK(equal(spectra[20], fft::rfft(signals[20])));
  harness::check_close("irfft", fft::irfft(spectra), signals, 0, 1e-5);
}
