# The rules for `cmake --install` and CPack. Components: Runtime and Development.
#
# The executables go in libexec/lockstep and bin/ holds links to them, so that nothing named
# `compare` is ever written to bin/ unless the short names are wanted.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(program_dir ${CMAKE_INSTALL_LIBEXECDIR}/lockstep)
set(staging ${PROJECT_BINARY_DIR}/install)

function(lockstep_install_link name destination)
  file(MAKE_DIRECTORY ${staging}/bin)
  file(CREATE_LINK ${destination} ${staging}/bin/${name} SYMBOLIC)
  install(FILES ${staging}/bin/${name} TYPE BIN COMPONENT Runtime)
endfunction()

# Installs `target`, and links lockstep-<target> to the file `entry` in the programs' folder.
# Further arguments are folders of the libraries that it needs.
function(lockstep_install_program target entry)
  if(APPLE)
    set(run_path @loader_path)
  else()
    set(run_path $ORIGIN)
  endif()
  set_property(TARGET ${target} PROPERTY INSTALL_RPATH ${run_path} ${ARGN} ${conda_library_dir})
  install(TARGETS ${target} DESTINATION ${program_dir} COMPONENT Runtime)
  file(RELATIVE_PATH from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR})
  lockstep_install_link(lockstep-${target} ${from_bin}/lockstep/${entry})
  if(LOCKSTEP_INSTALL_SHORT_NAMES AND target MATCHES "^(pretrain|compare)$")
    lockstep_install_link(${target} lockstep-${target})
  endif()
endfunction()

if(LOCKSTEP_BUILD_TOOLS)
  lockstep_install_program(compare compare)
  foreach(program IN LISTS torch_programs)
    configure_file(${CMAKE_CURRENT_LIST_DIR}/start-program.in ${staging}/start-${program} @ONLY)
    install(PROGRAMS ${staging}/start-${program} DESTINATION ${program_dir} COMPONENT Runtime)
    lockstep_install_program(${program} start-${program} ${LibTorch_LIBRARY_DIR})
  endforeach()
endif()
set(doc_dir ${CMAKE_INSTALL_DATAROOTDIR}/doc/lockstep)
install(FILES LICENSE DESTINATION ${doc_dir} COMPONENT Runtime)
install(FILES README.md DESTINATION ${doc_dir} COMPONENT Runtime)
install(DIRECTORY docs DESTINATION ${doc_dir} COMPONENT Runtime)

if(LOCKSTEP_WITH_TORCH)
  set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Lockstep)
  install(TARGETS lockstep lockstep_kernels lockstep_results EXPORT LockstepTargets
    ARCHIVE COMPONENT Development INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY include/lockstep TYPE INCLUDE COMPONENT Development)
  install(EXPORT LockstepTargets NAMESPACE lockstep:: DESTINATION ${package_dir}
    COMPONENT Development)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/LockstepConfig.cmake.in ${staging}/LockstepConfig.cmake
    @ONLY)
  write_basic_package_version_file(${staging}/LockstepConfigVersion.cmake
    COMPATIBILITY SameMajorVersion)
  install(FILES ${staging}/LockstepConfig.cmake ${staging}/LockstepConfigVersion.cmake
    ${CMAKE_CURRENT_LIST_DIR}/FindLibTorch.cmake DESTINATION ${package_dir} COMPONENT Development)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(archive lockstep-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  if(LOCKSTEP_WITH_TORCH)
    string(APPEND archive -torch${LibTorch_SERIES}-${LibTorch_BACKEND}${LibTorch_CUDA_MAJOR})
  endif()
  string(TOLOWER ${archive} CPACK_PACKAGE_FILE_NAME)
  set(CPACK_GENERATOR TGZ)
  include(CPack)
endif()
