# Enables CUDA where nvcc exists. LOCKSTEP_CUDA_COMPILED says that the CUDA kernels are built, and
# LOCKSTEP_CUDA_USABLE that LibTorch is a CUDA build too, so that they can run.

set(LOCKSTEP_CUDA_COMPILED OFF)
set(LOCKSTEP_CUDA_USABLE OFF)

if(LOCKSTEP_WITH_CUDA AND NOT APPLE)
  find_program(LOCKSTEP_NVCC nvcc
    HINTS ${CUDAToolkit_ROOT} PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX} AND LOCKSTEP_NVCC)
    set(CMAKE_CUDA_COMPILER ${LOCKSTEP_NVCC} CACHE FILEPATH "CUDA compiler" FORCE)
  endif()
  if(CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX})
    set(LOCKSTEP_CUDA_COMPILED ON)
  endif()
endif()

if(LOCKSTEP_CUDA_COMPILED)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    execute_process(COMMAND nvidia-smi -L OUTPUT_VARIABLE gpus ERROR_QUIET)
    if(gpus MATCHES "^GPU ")
      set(architectures native)
    else()
      # Machine code for Hopper, and PTX that the driver compiles for any GPU since Turing.
      set(architectures 90-real 75-virtual)
    endif()
    set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "CUDA architectures")
  endif()
  enable_language(CUDA)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
    message(FATAL_ERROR "nvcc ${CMAKE_CUDA_COMPILER_VERSION} lacks C++20. Name nvcc 12 or later "
      "with -DCMAKE_CUDA_COMPILER=FILE, or pass -DLOCKSTEP_WITH_CUDA=OFF.")
  endif()
  find_package(CUDAToolkit REQUIRED GLOBAL)
  if(LibTorch_BACKEND STREQUAL "CUDA")
    set(LOCKSTEP_CUDA_USABLE ON)
  endif()
endif()

if(LOCKSTEP_CUDA_USABLE)
  message(STATUS "CUDA: fused and reference paths, for architectures ${CMAKE_CUDA_ARCHITECTURES}")
elseif(LOCKSTEP_CUDA_COMPILED)
  message(STATUS "CUDA: kernels are compiled but unused, as LibTorch is a ${LibTorch_BACKEND} build")
elseif(LibTorch_BACKEND STREQUAL "CUDA")
  message(STATUS "CUDA: reference path only, as nvcc is absent or LOCKSTEP_WITH_CUDA is off")
else()
  message(STATUS "CUDA: none, as LibTorch is a ${LibTorch_BACKEND} build")
endif()
