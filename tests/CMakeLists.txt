if(CMAKE_CROSSCOMPILING)
  # Debian's package `googletest`.
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
else()
  find_package(GTest REQUIRED)
endif()

# Optimising the tests would cost far more time than it saves.
add_compile_options($<$<CONFIG:Release>:-O0>)

configure_file(folders.cpp.in folders.cpp @ONLY)
add_library(test_support STATIC ${CMAKE_CURRENT_BINARY_DIR}/folders.cpp)
milane_add_sources(test_support ${CMAKE_CURRENT_SOURCE_DIR}/support)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC milane_internal GTest::gmock GTest::gtest)

# One program for each folder of *_test.cpp files.
file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
list(TRANSFORM tests REPLACE "/.*" "" OUTPUT_VARIABLE suites)
list(REMOVE_DUPLICATES suites)
foreach(suite IN LISTS suites)
  add_executable(test_${suite})
  milane_add_sources(test_${suite} ${CMAKE_CURRENT_SOURCE_DIR}/${suite})
  target_link_libraries(test_${suite} PRIVATE test_support)
  add_test(NAME ${suite} COMMAND test_${suite} --gtest_brief=1)
endforeach()
if(TARGET test_cli)
  add_dependencies(test_cli milane_cli)
endif()

add_subdirectory(standin)
# These use the engine, and start the command as their helper process.
foreach(suite apple cli devices lab nn train)
  if(TARGET test_${suite})
    add_dependencies(test_${suite} standin milane_cli)
  endif()
endforeach()

if(MILANE_FUZZ)
  add_executable(milane_fuzz fuzz/libfuzzer.cpp fuzz/odd_program.cpp fuzz/seeds.cpp fuzz/targets.cpp)
  target_include_directories(milane_fuzz PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(milane_fuzz PRIVATE milane_internal GTest::gmock GTest::gtest)
  target_link_options(milane_fuzz PRIVATE -fsanitize=fuzzer)
endif()
