# Finds LibTorch and the small libraries.

list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
find_package(Threads REQUIRED)

if(LOCKSTEP_WITH_TORCH)
  find_package(LibTorch REQUIRED)
  include(CheckLibTorch)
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
set(LOCKSTEP_IO_LIBRARIES
  $<$<NOT:$<BOOL:$<TARGET_PROPERTY:LOCKSTEP_WITHOUT_CRYPTO>>>:OpenSSL::Crypto> ZLIB::ZLIB Iconv::Iconv)

if(LOCKSTEP_BUILD_TOOLS)
  find_package(CLI11 2.1 REQUIRED)
endif()

# LibTorch's headers include fmt's, which would hide any other. src/core/fmt compiles the library.
find_path(LOCKSTEP_FMT_DIR fmt/format-inl.h HINTS ${LibTorch_PREFIX}/include NO_CACHE REQUIRED)
target_include_directories(lockstep_internal SYSTEM INTERFACE ${LOCKSTEP_FMT_DIR})
target_link_libraries(lockstep_internal INTERFACE nlohmann_json::nlohmann_json Threads::Threads)

# conda-forge's GoogleTest needs its libstdc++ just as its LibTorch does.
if(EXISTS ${iconv_prefix}/conda-meta)
  get_filename_component(conda_library_dir ${iconv_prefix}/lib ABSOLUTE)
  target_link_directories(lockstep_internal INTERFACE ${conda_library_dir})
endif()
