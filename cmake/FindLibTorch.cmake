# Finds LibTorch and defines the target lockstep::torch.
#
# Torch's own package file is not used: for a CUDA build it stops unless a whole CUDA toolkit is
# installed, and it rewrites the project's CUDA flags. Only headers and a few libraries are needed.
#
# Looks in LibTorch_ROOT alone if that is set. Otherwise: Torch_DIR and CMAKE_PREFIX_PATH, then
# LibTorch_HINTS, python3's torch and the system's prefixes. Sets LibTorch_PREFIX, LibTorch_VERSION,
# LibTorch_LIBRARY_DIR, LibTorch_BACKEND (CPU, CUDA, ROCm or XPU) and LibTorch_CUDA_MAJOR.

set(_header include/torch/csrc/api/include/torch/version.h)
# PyTorch's instructions name <prefix>/share/cmake or <prefix>/share/cmake/Torch.
set(_above . ../.. ../../..)

if(LibTorch_ROOT)
  find_path(LibTorch_PREFIX ${_header} PATHS ${LibTorch_ROOT} PATH_SUFFIXES ${_above}
    NO_DEFAULT_PATH)
else()
  cmake_path(CONVERT "$ENV{CMAKE_PREFIX_PATH}" TO_CMAKE_PATH_LIST _environment_prefixes)
  find_path(LibTorch_PREFIX ${_header}
    PATHS ${Torch_DIR} ${Torch_ROOT} ${CMAKE_PREFIX_PATH} ${_environment_prefixes}
    PATH_SUFFIXES ${_above} NO_DEFAULT_PATH)
  if(NOT LibTorch_PREFIX)
    execute_process(
      COMMAND python3 -c
        "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
      OUTPUT_VARIABLE _python_torch OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    find_path(LibTorch_PREFIX ${_header}
      PATHS ${LibTorch_HINTS} ${_python_torch} ${CMAKE_SYSTEM_PREFIX_PATH} NO_DEFAULT_PATH)
  endif()
endif()

set(_libraries)
if(LibTorch_PREFIX)
  get_filename_component(LibTorch_PREFIX "${LibTorch_PREFIX}" ABSOLUTE)
  file(GLOB _version_headers "${LibTorch_PREFIX}/${_header}"
    "${LibTorch_PREFIX}/include/torch/headeronly/version.h")
  set(LibTorch_VERSION)
  foreach(_file IN LISTS _version_headers)
    file(STRINGS "${_file}" _lines REGEX "^#define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
    string(REGEX MATCHALL "[0-9]+" _numbers "${_lines}")
    if(_lines)
      list(JOIN _numbers . LibTorch_VERSION)
    endif()
  endforeach()

  set(LibTorch_BACKEND CPU)
  set(_backend_torch_cuda CUDA)
  set(_backend_torch_hip ROCm)
  set(_backend_torch_xpu XPU)
  foreach(_name torch_cpu c10 torch_cuda c10_cuda torch_hip c10_hip torch_xpu c10_xpu)
    unset(_library)
    find_library(_library ${_name} PATHS "${LibTorch_PREFIX}"
      PATH_SUFFIXES lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE} NO_DEFAULT_PATH NO_CACHE)
    if(_library)
      file(REAL_PATH "${_library}" _library)
      list(APPEND _libraries "${_library}")
      if(_name STREQUAL "torch_cpu")
        cmake_path(GET _library PARENT_PATH LibTorch_LIBRARY_DIR)
      elseif(_name STREQUAL "c10_cuda")
        file(STRINGS "${_library}" _runtime LIMIT_COUNT 1 REGEX "^libcudart.*\\.so\\.[0-9]+$")
        string(REGEX MATCH "[0-9]+$" LibTorch_CUDA_MAJOR "${_runtime}")
      elseif(_backend_${_name})
        set(LibTorch_BACKEND ${_backend_${_name}})
      endif()
    endif()
  endforeach()
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LibTorch
  REQUIRED_VARS LibTorch_PREFIX LibTorch_LIBRARY_DIR
  VERSION_VAR LibTorch_VERSION HANDLE_VERSION_RANGE
  REASON_FAILURE_MESSAGE
    "Name a LibTorch, or the folder of Python's torch, with -DCMAKE_PREFIX_PATH=FOLDER.")

if(LibTorch_FOUND AND NOT TARGET lockstep::torch)
  add_library(lockstep::torch INTERFACE IMPORTED GLOBAL)
  target_include_directories(lockstep::torch INTERFACE
    "${LibTorch_PREFIX}/include" "${LibTorch_PREFIX}/include/torch/csrc/api/include")
  # conda-forge's LibTorch needs the newer libstdc++ that lies beside it.
  target_link_directories(lockstep::torch INTERFACE "${LibTorch_LIBRARY_DIR}")
  if(APPLE)
    target_link_libraries(lockstep::torch INTERFACE ${_libraries})
  else()
    # A GPU backend registers itself when it is loaded. No symbol of it need be used, so a linker
    # that defaults to --as-needed would drop it, and the GPU would silently be absent.
    set(CMAKE_LINK_LIBRARY_USING_lockstep_always
      "LINKER:--push-state,--no-as-needed" "<LINK_ITEM>" "LINKER:--pop-state" CACHE INTERNAL "")
    set(CMAKE_LINK_LIBRARY_USING_lockstep_always_SUPPORTED TRUE CACHE INTERNAL "")
    list(JOIN _libraries , _libraries)
    target_link_libraries(lockstep::torch INTERFACE "$<LINK_LIBRARY:lockstep_always,${_libraries}>")
    # LibTorch finds its own dependencies at run time, the GPU driver among them.
    target_link_options(lockstep::torch INTERFACE LINKER:--allow-shlib-undefined)
  endif()
endif()
