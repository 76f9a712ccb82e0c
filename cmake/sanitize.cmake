# The builds behind `make sanitize`. Instrumented code is slow to compile, so these settings trade
# the speed of the result for that of the build.
set(CMAKE_CXX_FLAGS_RELEASE "")
add_compile_options(-O0 -g1)
if(RUSHLIGHT_SANITIZE STREQUAL "address")
  # Checking each pointer doubles the time, and AddressSanitizer stops at a wild one anyway.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
                      -fno-sanitize=vptr,null,alignment,pointer-overflow,object-size)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
  set(sanitized_kernel_options -O1 -fno-sanitize-address-use-after-scope)
elseif(RUSHLIGHT_SANITIZE STREQUAL "thread")
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
  set(sanitized_kernel_options -O1)
else()
  message(FATAL_ERROR "RUSHLIGHT_SANITIZE is '${RUSHLIGHT_SANITIZE}', but must be address or thread.")
endif()

# Compiles each folder of a target as one file, which instruments the shared templates only once.
# So two files in a folder cannot give one name to different things, even in private.
function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(files ${target} SOURCES)
  list(FILTER files INCLUDE REGEX "\\.cpp$")
  foreach(file IN LISTS files)
    cmake_path(GET file PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
    string(MAKE_C_IDENTIFIER "${folder}" group)
    set_source_files_properties("${file}" PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Makes `folder` a second copy of the package, out of links, to hold this build's extension.
function(link_package folder)
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/python/rushlight"
       "${PROJECT_SOURCE_DIR}/python/rushlight/*")
  list(FILTER entries EXCLUDE REGEX "^(_C\\.|_lazy_names|lib.*\\.(so|dylib)|__pycache__)")
  file(MAKE_DIRECTORY "${folder}")
  foreach(entry IN LISTS entries)
    file(CREATE_LINK "${PROJECT_SOURCE_DIR}/python/rushlight/${entry}" "${folder}/${entry}" SYMBOLIC)
  endforeach()
endfunction()
