# Refuses a LibTorch that cannot work now, and not ten minutes into the build. Sets LibTorch_SERIES.

string(REGEX MATCH "^[0-9]+\\.[0-9]+" LibTorch_SERIES ${LibTorch_VERSION})
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/torch-versions.txt supported)
if(NOT LibTorch_SERIES IN_LIST supported AND NOT LOCKSTEP_ANY_TORCH)
  list(JOIN supported ", " supported)
  message(FATAL_ERROR "${LibTorch_PREFIX} is LibTorch ${LibTorch_VERSION}. Lockstep needs parts that "
    "change between versions, and is known to work with ${supported}. Install one of those, or try "
    "this one with LOCKSTEP_CMAKE_ARGS=-DLOCKSTEP_ANY_TORCH=ON.")
endif()

# The collectives are optional, and look for their own headers.
function(lockstep_require_torch_headers)
  file(GLOB sources ${PROJECT_SOURCE_DIR}/src/*/*.h ${PROJECT_SOURCE_DIR}/src/*/*.cpp
    ${PROJECT_SOURCE_DIR}/src/ops/reference/* ${PROJECT_SOURCE_DIR}/src/checks/live/*)
  list(FILTER sources EXCLUDE REGEX "/ranks/[^/]*$")
  foreach(source IN LISTS sources)
    file(STRINGS ${source} headers REGEX "^#include <(ATen|c10|torch/csrc)/")
    list(TRANSFORM headers REPLACE "^.*<(.*)>.*$" "\\1")
    foreach(header IN LISTS headers)
      if(NOT EXISTS ${LibTorch_PREFIX}/include/${header})
        message(FATAL_ERROR "LibTorch ${LibTorch_VERSION} in ${LibTorch_PREFIX} has no ${header}, "
          "which ${source} needs.")
      endif()
    endforeach()
  endforeach()
endfunction()
lockstep_require_torch_headers()
