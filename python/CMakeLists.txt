file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
Python_add_library(_C MODULE WITH_SOABI ${binding_sources})
target_link_libraries(_C PRIVATE rushlight dlpack)
if(RUSHLIGHT_SANITIZE STREQUAL "address")
  target_sources(_C PRIVATE ../tests/sanitize/throwing_new.cpp)
  target_link_options(_C PRIVATE LINKER:--wrap=_Znwm)
endif()

# A wheel is assembled from the build folder; a checkout is imported where it lies.
if(SKBUILD)
  set(package_folder "${CMAKE_CURRENT_BINARY_DIR}")
elseif(RUSHLIGHT_SANITIZE)
  set(package_folder "${CMAKE_CURRENT_BINARY_DIR}/rushlight")
  link_package("${package_folder}")
else()
  set(package_folder "${CMAKE_CURRENT_SOURCE_DIR}/rushlight")
endif()
set_target_properties(_C PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package_folder}")
file(COPY ${openblas_files} DESTINATION "${package_folder}")

add_custom_command(
  OUTPUT "${package_folder}/_C.pyi"
  COMMAND Python::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/stubs/write_stub.py" $<TARGET_FILE:_C> "${package_folder}/_C.pyi"
  DEPENDS _C stubs/write_stub.py stubs/_C.pyi.in rushlight/_imports/_lazy.py)
add_custom_target(python ALL DEPENDS "${package_folder}/_C.pyi")

if(SKBUILD)
  install(TARGETS _C DESTINATION rushlight COMPONENT python)
  install(FILES "${package_folder}/_C.pyi" "${package_folder}/_lazy_names.pyi" ${openblas_files} DESTINATION rushlight COMPONENT python)
endif()

# parity/run.py loads us beside PyTorch, whose Python may be another version. This builds quickly.
if(RUSHLIGHT_PEER_HEADERS)
  add_library(peer_extension MODULE EXCLUDE_FROM_ALL ${binding_sources})
  target_include_directories(peer_extension SYSTEM PRIVATE "${RUSHLIGHT_PEER_HEADERS}")
  target_compile_options(peer_extension PRIVATE -O0)
  target_link_libraries(peer_extension PRIVATE rushlight dlpack)
  target_precompile_headers(peer_extension PRIVATE ${common_headers})
  set_target_properties(peer_extension PROPERTIES PREFIX "" EXPORT_COMPILE_COMMANDS OFF)
endif()
