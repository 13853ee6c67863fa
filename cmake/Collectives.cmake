# LibTorch holds Gloo and calls NCCL, but ships the headers of neither. Where they are found, they
# go to the one file that needs them. Without them --data-parallel is refused.

# Sets `variable` to the folders of all the headers, or to nothing if one is missing.
function(lockstep_find_headers variable)
  # The wheel's own CUDA libraries lie beside it, and conda's are under targets/.
  file(GLOB hints ${LibTorch_PREFIX}/../nvidia/*/include ${LibTorch_PREFIX}/targets/*/include)
  set(${variable} "" PARENT_SCOPE)
  set(folders)
  foreach(header IN LISTS ARGN)
    unset(folder)
    find_path(folder ${header} NO_CACHE HINTS ${CUDAToolkit_INCLUDE_DIRS} ${hints})
    if(NOT folder)
      return()
    endif()
    list(APPEND folders ${folder})
  endforeach()
  set(${variable} ${folders} PARENT_SCOPE)
endfunction()

function(lockstep_find_collectives)
  if(LOCKSTEP_WITH_COLLECTIVES AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
    lockstep_find_headers(GLOO_folders gloo/algorithm.h)
    if(LOCKSTEP_CUDA_USABLE)
      lockstep_find_headers(NCCL_folders nccl.h cublas_v2.h cusolverDn.h cusparse.h)
    endif()
  endif()
  set(found)
  foreach(backend GLOO NCCL)
    if(${backend}_folders)
      list(APPEND found ${backend})
      # Last on the path, so that the other headers in these folders hide none.
      list(TRANSFORM ${backend}_folders PREPEND -idirafter)
      set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/ranks/c10d_group.cpp APPEND PROPERTY
        COMPILE_OPTIONS -O1 -DUSE_DISTRIBUTED -DUSE_C10D_${backend} ${${backend}_folders})
    endif()
  endforeach()
  list(JOIN found " and " found)
  if(NOT found)
    set(found "none, so --data-parallel is refused")
  endif()
  message(STATUS "Collectives: ${found}")
endfunction()

lockstep_find_collectives()
