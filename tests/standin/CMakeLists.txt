# Stand-ins for Apple's frameworks, in build/standin; MILANE_FRAMEWORKS selects them. They need
# GCC's Objective-C and GNUstep, and are never installed.

add_custom_target(standin)
if(APPLE OR CMAKE_CROSSCOMPILING)
  return()
endif()
find_path(MILANE_GNUSTEP_HEADERS Foundation/Foundation.h PATH_SUFFIXES GNUstep)
find_library(MILANE_GNUSTEP_LIBRARY gnustep-base)
execute_process(COMMAND ${CMAKE_C_COMPILER} -x objective-c -fsyntax-only /dev/null
                RESULT_VARIABLE lacks_objective_c OUTPUT_QUIET ERROR_QUIET)
if(NOT MILANE_GNUSTEP_HEADERS OR NOT MILANE_GNUSTEP_LIBRARY OR lacks_objective_c
   OR NOT CMAKE_C_COMPILER_ID STREQUAL GNU)
  message(STATUS "No stand-in frameworks, so the engine's tests will skip: "
                 "they need `apt install gobjc libgnustep-base-dev`.")
  return()
endif()

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standin)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# The one library that holds a copy of milane, to compute with. It exports only core.h.
add_library(standin_core SHARED core.cpp faults.cpp)
target_link_libraries(standin_core PRIVATE milane_internal)
target_link_options(standin_core PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/core.map)

# Builds NAME.so from Objective-C or C sources.
function(standin_framework name)
  set(target standin_${name})
  add_library(${target} SHARED ${ARGN})
  list(FILTER ARGN INCLUDE REGEX "\\.m$")
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE C COMPILE_FLAGS
    "-x objective-c -fobjc-exceptions -fconstant-string-class=NSConstantString")
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name})
  target_compile_options(${target} PRIVATE
    -std=gnu11 -fexceptions -Wall $<$<BOOL:${MILANE_WERROR}>:-Werror>)
  target_include_directories(${target} SYSTEM PRIVATE ${MILANE_GNUSTEP_HEADERS})
  # Foundation.so is searched for GNUstep's own names, so the linker must keep it.
  target_link_options(${target} PRIVATE LINKER:--no-as-needed)
  target_link_libraries(${target} PRIVATE standin_core ${MILANE_GNUSTEP_LIBRARY} objc)
  add_dependencies(standin ${target})
endfunction()

standin_framework(Foundation foundation.m)
standin_framework(IOSurface io_surface.m)
standin_framework(Metal metal.m)
standin_framework(AppleNeuralEngine ane_service.m ane_classes.m ane_in_memory.m
                  probed/ane_features.m)
standin_framework(Espresso e5rt_compiler.c e5rt_stream.c)
target_link_libraries(standin_AppleNeuralEngine PRIVATE standin_IOSurface)
target_link_libraries(standin_Espresso PRIVATE standin_IOSurface)

# What only the probes and the benchmarks reach.
standin_framework(IOKit probed/io_kit.m)
standin_framework(IOReport probed/io_report.m)
standin_framework(CoreML probed/core_ml.m)
standin_framework(ANECompiler probed/ane_compiler.c)
target_sources(standin_core PRIVATE probed/package.cpp)
add_executable(standin_sealed probed/sealed.c)
target_link_options(standin_sealed PRIVATE -static)
set_target_properties(standin_sealed PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
add_dependencies(standin standin_sealed)

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  add_library(standin_suppressions OBJECT suppressions.cpp)
  target_link_libraries(test_support INTERFACE $<TARGET_OBJECTS:standin_suppressions>)
  add_dependencies(test_support standin_suppressions)
  target_link_libraries(milane_cli PRIVATE standin_suppressions)
endif()
