cmake_minimum_required(VERSION 3.25)
project(milane VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A compiler and runtime for the Apple Neural Engine")

option(MILANE_BUILD_TESTS "Build the tests and the stand-in frameworks" OFF)
option(MILANE_UNITY "Compile each folder as one source, which makes a cold build much faster" ON)
option(MILANE_WERROR "Treat warnings as errors" OFF)
option(MILANE_WITH_ZLIB "Compressed .npz files" ON)
option(MILANE_WITH_IMAGES "PNG and JPEG inputs, through stb" ON)
option(MILANE_WITH_TEXT "Tokenizers, through PCRE2 and utf8proc" ON)
option(MILANE_WITH_CURL "Model download" ON)
option(MILANE_WITH_MPI "Training on several machines, if MPI is found" ON)

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(src)
if(MILANE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
