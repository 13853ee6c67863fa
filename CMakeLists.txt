cmake_minimum_required(VERSION 3.24)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR AND NOT DEFINED ENV{MACOSX_DEPLOYMENT_TARGET})
  set(CMAKE_OSX_DEPLOYMENT_TARGET 14.0 CACHE STRING "The oldest macOS to run on; MPS needs 14")
endif()
project(Lockstep VERSION 1.0.0 LANGUAGES CXX
  DESCRIPTION "Checks that a machine trains correctly, and measures how fast")

option(LOCKSTEP_WITH_TORCH "Build what needs LibTorch; OFF leaves only compare" ON)
option(LOCKSTEP_WITH_CUDA "Compile the CUDA kernels where nvcc is found" ON)
option(LOCKSTEP_WERROR "Treat compiler warnings as errors" OFF)
option(LOCKSTEP_BUILD_TOOLS "Build the programs and the Python package" ${PROJECT_IS_TOP_LEVEL})
option(LOCKSTEP_BUILD_TESTS "Build the tests where GoogleTest is found" ${PROJECT_IS_TOP_LEVEL})
option(LOCKSTEP_INSTALL "Add the install and CPack rules" ${PROJECT_IS_TOP_LEVEL})
option(LOCKSTEP_INSTALL_SHORT_NAMES "Install pretrain and compare beside lockstep-*" ON)
option(LOCKSTEP_INSTALL_FMT "Install a copy of the shared fmt library with the programs" ON)

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Version.cmake)

# The layers that need no LibTorch. Any other folder of src/ or tests/ is built with it.
set(plain_layers "/(core|io|host|checkpoint|results|compare|report)/[^/]*$")

lockstep_glob(sources src/*/*.cpp)
list(FILTER sources INCLUDE REGEX "${plain_layers}")
lockstep_add_library(lockstep_results ${sources} ${LOCKSTEP_VERSION_SOURCE})
add_dependencies(lockstep_results lockstep_version)
target_link_libraries(lockstep_results PRIVATE
  Threads::Threads ${CMAKE_DL_LIBS} ${LOCKSTEP_FMT_LIBRARY} ${LOCKSTEP_IO_LIBRARIES})

if(LOCKSTEP_WITH_TORCH)
  string(REGEX MATCH "^[0-9]+\\.[0-9]+" LibTorch_SERIES ${LibTorch_VERSION})
  include(cmake/Cuda.cmake)
  include(cmake/Kernels.cmake)

  if(LOCKSTEP_CUDA_USABLE)
    set(device_backend cuda)
  else()
    set(device_backend no_cuda)
  endif()
  lockstep_glob(sources src/*/*.cpp src/device/${device_backend}/*.cpp src/ops/*/*.cpp)
  list(FILTER sources EXCLUDE REGEX "${plain_layers}|/(cli|kernels|python)/[^/]*$")
  lockstep_add_library(lockstep ${sources})
  # Like the kernels, it visits every element, so a debug build would be too slow.
  set_source_files_properties(src/audit/measure.cpp PROPERTIES COMPILE_OPTIONS -O2)
  add_library(lockstep::lockstep ALIAS lockstep)
  target_link_libraries(lockstep
    PUBLIC lockstep_results lockstep::torch
    PRIVATE lockstep_kernels ${CMAKE_DL_LIBS})
  if(LOCKSTEP_CUDA_USABLE)
    target_link_libraries(lockstep PRIVATE CUDA::cudart_static)
  endif()
endif()

if(LOCKSTEP_BUILD_TOOLS)
  lockstep_glob(sources src/cli/compare_*.cpp)
  lockstep_add_executable(compare SOURCES ${sources} LINK lockstep_results CLI11::CLI11)
  if(LOCKSTEP_WITH_TORCH)
    # Each other src/cli/NAME_main.cpp makes a program that needs LibTorch.
    lockstep_glob(torch_programs src/cli/*_main.cpp)
    list(TRANSFORM torch_programs REPLACE "^.*/(.*)_main\\.cpp$" "\\1")
    list(REMOVE_ITEM torch_programs compare)
    lockstep_glob(sources src/cli/common/*.cpp)
    lockstep_add_objects(lockstep_cli SOURCES ${sources} LINK lockstep CLI11::CLI11)
    foreach(program IN LISTS torch_programs)
      lockstep_glob(sources src/cli/${program}_*.cpp)
      lockstep_add_executable(${program} SOURCES ${sources} LINK lockstep_cli)
    endforeach()
    include(cmake/Python.cmake)
  endif()
endif()

if(LOCKSTEP_WITH_TORCH AND (LOCKSTEP_BUILD_TOOLS OR LOCKSTEP_BUILD_TESTS))
  # The table of operator cases serves both opbench and the tests.
  lockstep_glob(sources bench/cases/*.cpp)
  lockstep_add_objects(lockstep_cases SOURCES ${sources} LINK lockstep)
  target_include_directories(lockstep_cases PUBLIC bench)
  if(LOCKSTEP_BUILD_TOOLS)
    lockstep_glob(sources bench/opbench/*.cpp)
    lockstep_add_executable(opbench SOURCES ${sources} LINK lockstep_cases CLI11::CLI11)
  endif()
endif()

if(LOCKSTEP_WHEEL)
  include(cmake/wheel/Install.cmake)
elseif(LOCKSTEP_INSTALL)
  include(cmake/Install.cmake)
endif()

if(LOCKSTEP_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
