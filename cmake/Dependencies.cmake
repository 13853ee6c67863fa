# Finds LibTorch and the small libraries.

list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
find_package(Threads REQUIRED)

if(LOCKSTEP_WITH_TORCH)
  find_package(LibTorch 2.10 REQUIRED)
  if(LibTorch_VERSION VERSION_GREATER_EQUAL 2.15)
    message(WARNING "LibTorch ${LibTorch_VERSION} is newer than the supported 2.10 to 2.14.")
  endif()
  # Headers that lie beside LibTorch's hide the system's, so the libraries there must win too.
  list(PREPEND CMAKE_PREFIX_PATH ${LibTorch_PREFIX})
endif()

find_package(nlohmann_json 3.10 REQUIRED)
find_package(OpenSSL 1.1 REQUIRED COMPONENTS Crypto)
find_package(ZLIB 1.2.9 REQUIRED)
# A conda environment may hold GNU's iconv.h, which hides the C library's and needs its own library.
find_path(iconv_prefix include/iconv.h NO_CACHE NO_DEFAULT_PATH
  PATHS ${LibTorch_PREFIX} ${OPENSSL_INCLUDE_DIR}/.. ${nlohmann_json_DIR}/../../..)
if(EXISTS ${iconv_prefix}/conda-meta)
  set(Iconv_IS_BUILT_IN OFF)
  list(PREPEND CMAKE_PREFIX_PATH ${iconv_prefix})
endif()
find_package(Iconv REQUIRED)
set(LOCKSTEP_IO_LIBRARIES OpenSSL::Crypto ZLIB::ZLIB Iconv::Iconv)
# Not required, so that a machine with no network can build.
find_path(RapidJSON_INCLUDE_DIR rapidjson/encodedstream.h)
if(NOT RapidJSON_INCLUDE_DIR)
  message(WARNING "RapidJSON was not found, so this build reads JSON in UTF-8 alone, not UTF-16.")
endif()
# For each folder that compiles the one file that uses it.
function(lockstep_use_rapidjson)
  if(RapidJSON_INCLUDE_DIR)
    set_source_files_properties(${PROJECT_SOURCE_DIR}/src/io/decode.cpp PROPERTIES
      COMPILE_OPTIONS "-idirafter${RapidJSON_INCLUDE_DIR};-DLOCKSTEP_WITH_RAPIDJSON")
  endif()
endfunction()
lockstep_use_rapidjson()

if(LOCKSTEP_BUILD_TOOLS)
  find_package(CLI11 2.1 REQUIRED)
endif()

# PyTorch's wheel carries fmt's headers but not its library. Left alone, they would serve the files
# that use LibTorch while another version served the rest. A folder that holds only a link to the
# chosen fmt, first on every include path, gives all targets the same one.
find_package(fmt 9 QUIET)
if(fmt_FOUND)
  set(LOCKSTEP_FMT_LIBRARY fmt::fmt)
  get_target_property(fmt_include_dir fmt::fmt INTERFACE_INCLUDE_DIRECTORIES)
  list(GET fmt_include_dir 0 fmt_include_dir)
elseif(LOCKSTEP_WITH_TORCH AND EXISTS ${LibTorch_PREFIX}/include/fmt/format-inl.h)
  # The second choice, because every file then compiles the whole of fmt.
  set(LOCKSTEP_FMT_LIBRARY "")
  set(fmt_include_dir ${LibTorch_PREFIX}/include)
  target_compile_definitions(lockstep_internal INTERFACE FMT_HEADER_ONLY)
else()
  message(FATAL_ERROR "fmt 9 or later was not found. Install it, or let ./run set it up.")
endif()
message(STATUS "Using fmt from ${fmt_include_dir}")
set(fmt_link_dir ${PROJECT_BINARY_DIR}/chosen-fmt)
file(MAKE_DIRECTORY ${fmt_link_dir})
file(CREATE_LINK ${fmt_include_dir}/fmt ${fmt_link_dir}/fmt SYMBOLIC)
include_directories(BEFORE SYSTEM ${fmt_link_dir})

target_link_libraries(lockstep_internal INTERFACE
  ${LOCKSTEP_FMT_LIBRARY} nlohmann_json::nlohmann_json Threads::Threads)

# conda-forge's fmt and GoogleTest need its libstdc++ just as its LibTorch does.
if(EXISTS ${fmt_include_dir}/../conda-meta)
  get_filename_component(conda_library_dir ${fmt_include_dir}/../lib ABSOLUTE)
  target_link_directories(lockstep_internal INTERFACE ${conda_library_dir})
endif()
