# A project of its own: cmake -S examples -B out -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(milane_examples LANGUAGES C CXX)

if(NOT TARGET milane::milane)
  find_package(milane 0.1 REQUIRED)
endif()

enable_testing()
foreach(source matmul.c matmul.cpp)
  string(MAKE_C_IDENTIFIER ${source} example)
  add_executable(${example} ${source})
  target_link_libraries(${example} PRIVATE milane::milane)
  add_test(NAME ${example} COMMAND ${example} sim:m4)
  set_tests_properties(${example} PROPERTIES PASS_REGULAR_EXPRESSION "on sim:m4: 22 28 49 64")
endforeach()

add_executable(conv_net conv_net.cpp)
target_link_libraries(conv_net PRIVATE milane::milane)
add_test(NAME conv_net COMMAND conv_net sim:m4)
set_tests_properties(conv_net PROPERTIES PASS_REGULAR_EXPRESSION "on sim:m4: (2[89]|3[0-2]) of 32")
