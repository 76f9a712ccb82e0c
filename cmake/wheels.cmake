# Third-party code comes from Python wheels, unless it is installed. A build's Python packages may
# be temporary, so what is needed is copied into this folder.
set(third_party "${PROJECT_BINARY_DIR}/third_party")

option(RUSHLIGHT_DOWNLOAD "Fetch missing third-party code with pip" OFF)
set(RUSHLIGHT_WHEELS "${PROJECT_BINARY_DIR}/wheels" CACHE PATH "Where `pip install --target` put the third-party code")
find_package(Python 3.10 COMPONENTS Interpreter QUIET)

# Sets `pip_arguments` to those that install the pinned wheels into RUSHLIGHT_WHEELS.
macro(set_pip_arguments)
  file(STRINGS "${PROJECT_SOURCE_DIR}/requirements/build.txt" pins REGEX "==")
  list(TRANSFORM pins REPLACE " *#.*" "")
  set(pip_arguments -m pip install --no-deps --target "${RUSHLIGHT_WHEELS}" ${pins})
endmacro()

# Sets `folder` to where a Python package is, or to nothing. It looks in RUSHLIGHT_WHEELS, among
# Python's packages, and in the environment that `make` sets up.
function(find_wheel folder package)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE installed OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  file(GLOB made "${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/${package}")
  foreach(candidate IN ITEMS "${RUSHLIGHT_WHEELS}/${package}" "${installed}" ${made})
    if(IS_DIRECTORY "${candidate}")
      set(${folder} "${candidate}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  set(${folder} "" PARENT_SCOPE)
endfunction()

function(fail_for_want_of library)
  set_pip_arguments()
  list(TRANSFORM pip_arguments REPLACE "(.* .*)" "'\\1'")
  list(JOIN pip_arguments " " arguments)
  message(FATAL_ERROR
          "Rushlight needs ${library}. This command fetches all that it needs into one folder, and installs nothing:\n"
          "  python3 ${arguments}\n"
          "Run it and then CMake again, or pass -DRUSHLIGHT_DOWNLOAD=ON to have CMake run it.")
endfunction()

if(RUSHLIGHT_DOWNLOAD AND NOT IS_DIRECTORY "${RUSHLIGHT_WHEELS}/pythran")
  if(NOT Python_EXECUTABLE)
    message(FATAL_ERROR "RUSHLIGHT_DOWNLOAD needs Python 3.10 or later, with pip.")
  endif()
  set_pip_arguments()
  execute_process(COMMAND "${Python_EXECUTABLE}" ${pip_arguments} --quiet COMMAND_ERROR_IS_FATAL ANY)
endif()
