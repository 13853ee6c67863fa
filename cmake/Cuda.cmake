# Enables CUDA where nvcc exists. LOCKSTEP_CUDA_COMPILED says that the CUDA kernels are built, and
# LOCKSTEP_CUDA_USABLE that LibTorch is a CUDA build too, so that they can run.

# Adds this machine's GPUs and that of LOCKSTEP_FOR_GPU to CMAKE_CUDA_ARCHITECTURES, so that a build
# folder which several kinds of machine share serves them all. CMake's `native` would not: it fails
# when a scheduler hides the GPUs, embeds no PTX, and a compiler cache cannot tell machines apart.
function(lockstep_add_local_architectures)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE capabilities ERROR_QUIET)
  execute_process(COMMAND ${LOCKSTEP_NVCC} --list-gpu-code OUTPUT_VARIABLE known ERROR_QUIET)
  string(REGEX MATCH ",.*" named "$ENV{LOCKSTEP_FOR_GPU}")
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" capabilities "${capabilities} ${named}")
  list(TRANSFORM capabilities REPLACE "\\.([0-9])" "\\1-real")
  set(architectures)
  foreach(architecture IN LISTS CMAKE_CUDA_ARCHITECTURES capabilities)
    if(architecture MATCHES "^([0-9]+)-real$")
      if(known MATCHES "sm_${CMAKE_MATCH_1}\n")
        list(APPEND architectures ${architecture})
      endif()
    endif()
  endforeach()
  list(REMOVE_DUPLICATES architectures)
  if(NOT architectures AND NOT capabilities)
    set(architectures 90-real)
  endif()
  # PTX, which the driver compiles for any GPU since Turing.
  list(APPEND architectures 75-virtual)
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "CUDA architectures" FORCE)
endfunction()

# A list of the user's stays, but gains PTX if it names only machine code.
function(lockstep_ensure_ptx)
  if(CMAKE_CUDA_ARCHITECTURES MATCHES "^([0-9]+[a-z]?-real;?)+$")
    set(architectures ${CMAKE_CUDA_ARCHITECTURES})
    list(SORT architectures COMPARE NATURAL)
    string(REGEX MATCH "[0-9]+" oldest "${architectures}")
    set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES} ${oldest}-virtual PARENT_SCOPE)
  endif()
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
  # A value from the command line replaces the cache entry's description, and so can be told apart.
  get_property(description CACHE CMAKE_CUDA_ARCHITECTURES PROPERTY HELPSTRING)
  if(NOT DEFINED ENV{CUDAARCHS} AND (NOT DEFINED CMAKE_CUDA_ARCHITECTURES
      OR description STREQUAL "CUDA architectures" OR CMAKE_CUDA_ARCHITECTURES STREQUAL "native"))
    lockstep_add_local_architectures()
  endif()
  enable_language(CUDA)
  lockstep_ensure_ptx()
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
