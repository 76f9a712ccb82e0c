// pocketfft, which takes the width of its vectors from the compiler's flags.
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

template <class T>
void transform_as(const FourierJob& job) {
  using Complex = std::complex<T>;
  const void* source = job.from.data;
  void* target = job.to.data;
  const auto scale = static_cast<T>(job.scale);
  if (!job.from.is_complex) {
    pocketfft::r2c(job.shape, job.from.strides, job.to.strides, job.dim, job.forward,
                   static_cast<const T*>(source), static_cast<Complex*>(target), scale);
  } else if (!job.to.is_complex) {
    pocketfft::c2r(job.shape, job.from.strides, job.to.strides, job.dim, job.forward,
                   static_cast<const Complex*>(source), static_cast<T*>(target), scale);
  } else {
    pocketfft::c2c(job.shape, job.from.strides, job.to.strides, {job.dim}, job.forward,
                   static_cast<const Complex*>(source), static_cast<Complex*>(target), scale);
  }
}

}  // namespace

void install(FourierLoops& table) {
  table.transform[RUSHLIGHT_ISA_LEVEL] = [](const FourierJob& job) {
    job.is_double ? transform_as<double>(job) : transform_as<float>(job);
  };
}

}  // namespace rushlight::cpu::RUSHLIGHT_ISA
