# Enables CUDA where nvcc exists. LOCKSTEP_CUDA_COMPILED says that the CUDA kernels are built, and
# LOCKSTEP_CUDA_USABLE that LibTorch is a CUDA build too, so that they can run.

# Sets `result` to this machine's GPU architectures. CMake's `native` is not used: it fails when a
# scheduler hides the GPUs, and a compiler cache cannot tell one machine's from another's.
function(lockstep_default_architectures result)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE capabilities ERROR_QUIET)
  execute_process(COMMAND ${LOCKSTEP_NVCC} --list-gpu-code OUTPUT_VARIABLE known ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" capabilities "${capabilities}")
  list(TRANSFORM capabilities REPLACE "\\." "")
  list(REMOVE_DUPLICATES capabilities)
  set(architectures)
  foreach(capability IN LISTS capabilities)
    if(known MATCHES "sm_${capability}\n")
      list(APPEND architectures ${capability}-real)
    else()
      list(APPEND architectures 75-virtual)
    endif()
  endforeach()
  if(NOT architectures)
    # Machine code for Hopper, and PTX that the driver compiles for any GPU since Turing.
    set(architectures 90-real 75-virtual)
  endif()
  set(${result} ${architectures} PARENT_SCOPE)
endfunction()

set(LOCKSTEP_CUDA_COMPILED OFF)
set(LOCKSTEP_CUDA_USABLE OFF)
if(LOCKSTEP_WITH_CUDA)
  include(${CMAKE_CURRENT_LIST_DIR}/Nvcc.cmake)
endif()

# nvcc 12 is the first with C++20.
if(LOCKSTEP_WITH_CUDA AND LOCKSTEP_NVCC_MAJOR GREATER_EQUAL 12)
  set(LOCKSTEP_CUDA_COMPILED ON)
  set(CMAKE_CUDA_COMPILER ${LOCKSTEP_NVCC} CACHE FILEPATH "CUDA compiler")
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    lockstep_default_architectures(architectures)
    set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "CUDA architectures")
  endif()
  enable_language(CUDA)
  # The runtime is linked by its full path; CMake's own way breaks where that path has a space.
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)
  find_package(CUDAToolkit REQUIRED)
  if(LibTorch_BACKEND STREQUAL "CUDA")
    set(LOCKSTEP_CUDA_USABLE ON)
    if(LibTorch_CUDA_MAJOR AND NOT LibTorch_CUDA_MAJOR EQUAL LOCKSTEP_NVCC_MAJOR)
      message(WARNING "LibTorch is for CUDA ${LibTorch_CUDA_MAJOR} and nvcc for CUDA "
        "${LOCKSTEP_NVCC_MAJOR}. The driver must serve both.")
    endif()
  endif()
endif()

if(LOCKSTEP_CUDA_USABLE)
  message(STATUS "CUDA: fused and reference paths, for architectures ${CMAKE_CUDA_ARCHITECTURES}")
elseif(LibTorch_BACKEND STREQUAL "CUDA" AND LOCKSTEP_WITH_CUDA)
  message(STATUS "CUDA: reference path only, as there is no nvcc 12 or later")
elseif(LibTorch_BACKEND STREQUAL "CUDA")
  message(STATUS "CUDA: reference path only, as LOCKSTEP_WITH_CUDA is off")
else()
  message(STATUS "CUDA: none, as LibTorch is a ${LibTorch_BACKEND} build")
endif()
