# The Python package, importable from python/ in the build folder, and installed into a wheel.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module)
if(NOT Python_Development.Module_FOUND)
  message(FATAL_ERROR "Python's headers are missing. Run `apt install python3-dev`.")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "nanobind is missing. Run `${Python_EXECUTABLE} -m pip install nanobind`.")
endif()

set(package ${PROJECT_BINARY_DIR}/python/milane)

nanobind_add_module(milane_python NB_STATIC NB_SUPPRESS_WARNINGS PROTECT_STACK NB_DOMAIN milane)
milane_add_sources(milane_python ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(milane_python PRIVATE milane_internal)
add_dependencies(milane_python milane_cli)
set_target_properties(milane_python PROPERTIES OUTPUT_NAME _core
                                               LIBRARY_OUTPUT_DIRECTORY ${package})
if(NOT APPLE)
  # Our own symbols stay inside, so that a libmilane of another version can share the process.
  target_link_options(milane_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

# Links, so that an edit needs no build.
file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/milane/*.*)
file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin/milane ${package}/bin/milane SYMBOLIC)
set(injected ${CMAKE_SHARED_LIBRARY_PREFIX}milane_trace${CMAKE_SHARED_LIBRARY_SUFFIX})
file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib/${injected} ${package}/bin/${injected} SYMBOLIC)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS milane_python LIBRARY DESTINATION milane)
  # Where the library looks for its helper command, and for what `trace` injects.
  install(TARGETS milane_cli milane_trace DESTINATION milane/bin)
endif()
