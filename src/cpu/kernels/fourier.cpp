// Calls pocketfft's plans. Its own drivers move one number at a time, which takes far longer than
// the transform.
#include "cpu/fourier_loops.h"

// Each instruction set needs its own copy of the library's templates.
#define RUSHLIGHT_PASTE(a, b) a##b
#define RUSHLIGHT_WITH_SUFFIX(a, b) RUSHLIGHT_PASTE(a, b)
#define pocketfft RUSHLIGHT_WITH_SUFFIX(pocketfft_, RUSHLIGHT_ISA)  // NOLINT(*-identifier-naming)
#define POCKETFFT_NO_MULTITHREADING
#define POCKETFFT_CACHE_SIZE 8
#include <pocketfft_hdronly.h>

namespace rushlight::cpu::RUSHLIGHT_ISA {
namespace {

template <class T, class Lanes>
void transform(void* data, int64_t length, bool is_complex, bool forward, double scale) {
  namespace library = pocketfft::detail;
  if (is_complex) {
    library::get_plan<library::pocketfft_c<T>>(length)->exec(
        static_cast<library::cmplx<Lanes>*>(data), static_cast<T>(scale), forward);
  } else {
    library::get_plan<library::pocketfft_r<T>>(length)->exec(static_cast<Lanes*>(data),
                                                             static_cast<T>(scale), forward);
  }
}

constexpr int64_t kVectorBytes = 16 << RUSHLIGHT_ISA_LEVEL;
using Singles = float __attribute__((vector_size(kVectorBytes)));
using Doubles = double __attribute__((vector_size(kVectorBytes)));

}  // namespace

void install(FourierLoops& table) {
#if RUSHLIGHT_ISA_LEVEL == 0
  table.singles[0] = {1, transform<float, float>};
  table.doubles[0] = {1, transform<double, double>};
#endif
  table.singles[RUSHLIGHT_ISA_LEVEL + 1] = {kVectorBytes / 4, transform<float, Singles>};
  table.doubles[RUSHLIGHT_ISA_LEVEL + 1] = {kVectorBytes / 8, transform<double, Doubles>};
}

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
