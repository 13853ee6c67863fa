# Sets LOCKSTEP_NVCC and LOCKSTEP_NVCC_MAJOR to the CUDA compiler that is named, or else found.

if(CMAKE_CUDA_COMPILER)
  set(LOCKSTEP_NVCC ${CMAKE_CUDA_COMPILER})
elseif(DEFINED ENV{CUDACXX})
  set(LOCKSTEP_NVCC $ENV{CUDACXX})
else()
  find_program(LOCKSTEP_NVCC nvcc NO_CACHE HINTS ${CUDAToolkit_ROOT}
    PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
endif()

set(LOCKSTEP_NVCC_MAJOR 0)
execute_process(COMMAND ${LOCKSTEP_NVCC} --version OUTPUT_VARIABLE nvcc_banner ERROR_QUIET)
if(nvcc_banner MATCHES "release ([0-9]+)")
  set(LOCKSTEP_NVCC_MAJOR ${CMAKE_MATCH_1})
endif()
