cmake_minimum_required(VERSION 3.24)
project(CustomMixer LANGUAGES CXX)

set(LOCKSTEP_GIT_URL "" CACHE STRING "Build Lockstep from this repository, not an installed copy")
set(LOCKSTEP_GIT_TAG main CACHE STRING "The branch, tag or commit to take from LOCKSTEP_GIT_URL")

if(LOCKSTEP_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Lockstep GIT_REPOSITORY ${LOCKSTEP_GIT_URL} GIT_TAG ${LOCKSTEP_GIT_TAG})
  FetchContent_MakeAvailable(Lockstep)
else()
  find_package(Lockstep 1 REQUIRED)
endif()

add_executable(custom_mixer main.cpp)
target_link_libraries(custom_mixer PRIVATE lockstep::lockstep)
