# Lays out the Python package in python/lockstep of the build folder, where the tests import it.

set(python_package ${PROJECT_BINARY_DIR}/python/lockstep)

file(MAKE_DIRECTORY ${python_package}/native)
lockstep_glob(sources src/python/lockstep/*.py src/python/lockstep/py.typed)
foreach(source IN LISTS sources)
  configure_file(${source} ${python_package}/ COPYONLY)
endforeach()
file(CONFIGURE OUTPUT ${python_package}/native/build.json CONTENT [[{
  "version": "@PROJECT_VERSION@",
  "torch_series": "@LibTorch_SERIES@",
  "torch_backend": "@LibTorch_BACKEND@"
}
]])

add_library(python_audit MODULE src/python/audit_interface.cpp)
target_link_libraries(python_audit PRIVATE lockstep_internal lockstep)
if(NOT APPLE)
  # It must not load a bundled OpenSSL, which would then serve Python's own ssl module too.
  # The units that it links do hash, so their unused functions are dropped.
  set_target_properties(python_audit PROPERTIES LOCKSTEP_WITHOUT_CRYPTO ON)
  target_compile_options(lockstep_results PRIVATE -ffunction-sections -fdata-sections)
  target_compile_options(lockstep PRIVATE -ffunction-sections -fdata-sections)
  target_link_options(python_audit PRIVATE LINKER:--as-needed,--gc-sections,--exclude-libs,ALL,-z,defs)
endif()
set_target_properties(python_audit PROPERTIES OUTPUT_NAME audit PREFIX "" SUFFIX .so
  LIBRARY_OUTPUT_DIRECTORY ${python_package}/native)
