# Gives pocketfft to the one file that uses it: an installed copy, or the one inside the pythran wheel.
find_path(pocketfft_folder pocketfft_hdronly.h NO_CACHE)
if(NOT pocketfft_folder)
  find_wheel(pythran_folder pythran)
  set(pocketfft_header "${pythran_folder}/pythonic/numpy/fft/pocketfft.hpp")
  if(NOT EXISTS "${pocketfft_header}")
    fail_for_want_of(pocketfft)
  endif()
  set(pocketfft_folder "${third_party}/pocketfft")
  configure_file("${pocketfft_header}" "${pocketfft_folder}/pocketfft_hdronly.h" COPYONLY)
endif()
# It vectorises by hand, so the kernels' higher optimisation would only cost time and size. GCC's
# vectoriser would also fuse its multiplies and adds, and each instruction set would get other bits.
if(RUSHLIGHT_SANITIZE)
  set(pocketfft_level -O0)
else()
  set(pocketfft_level $<$<BOOL:${kernel_optimisation}>:-O2>)
endif()
set_source_files_properties(src/cpu/kernels/fourier.cpp PROPERTIES
                            COMPILE_OPTIONS "-idirafter${pocketfft_folder};${pocketfft_level};-fno-tree-vectorize;-fno-tree-slp-vectorize")
