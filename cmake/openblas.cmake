# Copies OpenBLAS out of the scipy-openblas32 wheel, and lists the copies in `openblas_files`.
# Nothing links to it: src/cpu/lapack/search.cpp opens it on first use.
find_wheel(openblas_wheel scipy_openblas32)
set(openblas_name "libscipy_openblas${CMAKE_SHARED_LIBRARY_SUFFIX}")
set(openblas_folder "${third_party}/openblas")
if(openblas_wheel AND EXISTS "${openblas_wheel}/lib/${openblas_name}")
  file(GLOB openblas_files LIST_DIRECTORIES false "${openblas_wheel}/lib/lib*")
  file(COPY ${openblas_files} DESTINATION "${openblas_folder}")
else()
  message(STATUS "The wheel scipy-openblas32 was not found, so linalg will need the system's LAPACK")
endif()
file(GLOB openblas_files "${openblas_folder}/*")

set_source_files_properties(src/cpu/lapack/search.cpp PROPERTIES
                            COMPILE_DEFINITIONS "RUSHLIGHT_OPENBLAS_NAME=\"${openblas_name}\"")
