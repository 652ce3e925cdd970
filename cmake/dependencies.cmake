# Finds each library on the system. One that is header-only is fetched, at a pinned version, where
# the system lacks it; one that is compiled is named with its install command.

include(FetchContent)

add_library(milane_dependencies INTERFACE)

find_package(Threads REQUIRED)
target_link_libraries(milane_dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

# Makes `header` includable, from the system or from `folder` of a GitHub repository at `tag`.
function(milane_use_headers name header repository tag folder)
  find_path(MILANE_${name}_HEADERS ${header} PATH_SUFFIXES ${name})
  set(headers ${MILANE_${name}_HEADERS})
  if(NOT headers)
    message(STATUS "${header} is not installed, so ${repository} ${tag} is fetched. "
                   "With no network, run tools/packages.sh build instead.")
    FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag}
                         SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    set(headers ${${name}_SOURCE_DIR}/${folder})
  endif()
  target_include_directories(milane_dependencies SYSTEM INTERFACE ${headers})
  set(${name}_headers ${headers} PARENT_SCOPE)
endfunction()

# Links a compiled library that the option MILANE_WITH_<feature> asks for.
function(milane_use_library feature library header debian homebrew)
  find_path(MILANE_${library}_HEADERS ${header})
  find_library(MILANE_${library}_LIBRARY ${library})
  if(NOT MILANE_${library}_HEADERS OR NOT MILANE_${library}_LIBRARY)
    message(FATAL_ERROR "The library ${library} is missing. Run `apt install ${debian}` or "
                        "`brew install ${homebrew}`, or build with -DMILANE_WITH_${feature}=OFF.")
  endif()
  target_include_directories(milane_dependencies SYSTEM INTERFACE ${MILANE_${library}_HEADERS})
  target_link_libraries(milane_dependencies INTERFACE ${MILANE_${library}_LIBRARY})
endfunction()

milane_use_headers(json nlohmann/json.hpp nlohmann/json v3.11.3 include)
milane_use_headers(protozero protozero/pbf_reader.hpp mapbox/protozero v1.7.1 include)
milane_use_headers(cli11 CLI/CLI.hpp CLIUtils/CLI11 v2.4.2 include)
milane_use_headers(xxhash xxhash.h Cyan4973/xxHash v0.8.2 .)

# fmt's compiled library, where there is one, only makes our build faster.
milane_use_headers(fmt fmt/core.h fmtlib/fmt 9.1.0 include)
find_library(MILANE_fmt_LIBRARY fmt)
if(MILANE_fmt_LIBRARY AND MILANE_fmt_HEADERS)
  target_link_libraries(milane_dependencies INTERFACE ${MILANE_fmt_LIBRARY})
else()
  target_compile_definitions(milane_dependencies INTERFACE FMT_HEADER_ONLY)
endif()

# Highway's library holds its run-time dispatch, which Arm does not need: NEON is always there.
milane_use_headers(hwy hwy/highway.h google/highway 1.0.3 .)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  find_library(MILANE_hwy_LIBRARY hwy)
  if(NOT MILANE_hwy_LIBRARY OR NOT MILANE_hwy_HEADERS)
    file(GLOB dispatch ${hwy_headers}/hwy/targets.cc ${hwy_headers}/hwy/aligned_allocator.cc)
    if(NOT dispatch)
      message(FATAL_ERROR "Highway's library is missing. Run `apt install libhwy-dev`.")
    endif()
    add_library(milane_hwy STATIC ${dispatch})
    target_include_directories(milane_hwy PRIVATE ${hwy_headers})
    set(MILANE_hwy_LIBRARY milane_hwy)
  endif()
  target_link_libraries(milane_dependencies INTERFACE ${MILANE_hwy_LIBRARY})
  set(MILANE_SIMD_OPTIONS "-DHWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL)")
else()
  set(MILANE_SIMD_OPTIONS -DHWY_COMPILE_ONLY_STATIC -DNDEBUG)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    # GCC inlines Highway's functions only into code of their own target. We use no cipher.
    list(APPEND MILANE_SIMD_OPTIONS -march=armv8-a+crypto)
  endif()
endif()

if(MILANE_WITH_IMAGES)
  milane_use_headers(stb stb_image.h nothings/stb 5736b15f7ea0ffb08dd38af21067c314d6a3aae9 .)
endif()
if(MILANE_WITH_ZLIB)
  milane_use_library(ZLIB z zlib.h zlib1g-dev zlib)
endif()
if(MILANE_WITH_TEXT)
  milane_use_library(TEXT pcre2-8 pcre2.h libpcre2-dev pcre2)
  milane_use_library(TEXT utf8proc utf8proc.h libutf8proc-dev utf8proc)
endif()
if(MILANE_WITH_CURL)
  milane_use_library(CURL curl curl/curl.h libcurl4-openssl-dev curl)
endif()
foreach(feature IMAGES ZLIB TEXT CURL)
  if(MILANE_WITH_${feature})
    target_compile_definitions(milane_dependencies INTERFACE MILANE_WITH_${feature})
  endif()
endforeach()
