# What a wheel holds beside the Python files: the programs, the audit's library, and the small
# libraries that they load. LibTorch is the environment's own.

set(native lockstep/native)
if(APPLE)
  set(run_path @loader_path)
else()
  set(run_path $ORIGIN)
endif()

set(contents compare ${torch_programs} python_audit)
add_custom_target(wheel_contents DEPENDS ${contents})
set_target_properties(${contents} PROPERTIES INSTALL_RPATH ${run_path})
install(TARGETS ${contents} DESTINATION ${native})
install(FILES ${python_package}/native/build.json DESTINATION ${native})

# compare loads every small library, and no LibTorch. A wheel cannot hold links, so each library is
# copied under the one name that the loader asks for. The C and C++ runtimes are the machine's own.
install(CODE "set(native \"\${CMAKE_INSTALL_PREFIX}/${native}\")")
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "$<TARGET_FILE:compare>"
    RESOLVED_DEPENDENCIES_VAR libraries
    PRE_INCLUDE_REGEXES "lib(crypto|z|iconv)\\."
    PRE_EXCLUDE_REGEXES "."
    UNRESOLVED_DEPENDENCIES_VAR of_the_system)
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(COPY_FILE "${library}" "${native}/${name}")
  endforeach()
]])
