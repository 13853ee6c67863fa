# Generates "core/version.h" and LOCKSTEP_VERSION_SOURCE, which define lockstep::build_record().

set(generated ${PROJECT_BINARY_DIR}/generated/core)
set(LOCKSTEP_VERSION_SOURCE ${generated}/version.cpp)
configure_file(${CMAKE_CURRENT_LIST_DIR}/version.h.in ${generated}/version.h COPYONLY)

# Runs at every build, since a commit changes no file that the build could watch.
add_custom_target(lockstep_version
  COMMAND ${CMAKE_COMMAND}
    -DSOURCE_DIR=${PROJECT_SOURCE_DIR}
    -DOUTPUT=${LOCKSTEP_VERSION_SOURCE}
    -DVERSION=${PROJECT_VERSION}
    -DBUILD_TYPE=$<CONFIG>
    "-DCOMPILER=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
    -P ${CMAKE_CURRENT_LIST_DIR}/WriteVersion.cmake
  BYPRODUCTS ${LOCKSTEP_VERSION_SOURCE}
  COMMENT "Checking the git commit"
  VERBATIM)
