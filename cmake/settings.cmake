# How every target of ours is compiled.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# Only the vector kernels gain from -O3, and the rest compile much faster without it.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

add_library(milane_settings INTERFACE)
target_include_directories(milane_settings INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(milane_settings INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
  # The emulator is exact, so the compiler may not fuse a multiply and an add by itself.
  -ffp-contract=off -fno-math-errno
  # GCC 12 warns falsely inside std::string and std::vector, and about file-local types in unity sources.
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict;-Wno-free-nonheap-object;-Wno-subobject-linkage;-Wno-psabi>"
  $<$<BOOL:${MILANE_WERROR}>:-Werror>)
if(MILANE_FUZZ)
  target_compile_options(milane_settings INTERFACE -O1 -gline-tables-only -fsanitize=fuzzer-no-link)
endif()

# Adds every source under `folder` to `target`, as one unity source. Highway includes a *_simd.cpp
# file again for each instruction set, so those stand alone. They are optimised in every build,
# being a hundred times slower otherwise.
function(milane_add_sources target folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${MILANE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  list(FILTER sources INCLUDE REGEX "_simd\\.cpp$")
  set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS
    "$<IF:$<CONFIG:Release>,-O3,-O2>;${MILANE_SIMD_OPTIONS};${MILANE_EXTRA_SIMD_OPTIONS}")
endfunction()
