# A cross build borrows the host's header-only libraries, but must not see the rest of
# /usr/include, so it searches a folder of links to those alone.
set(borrowed ${CMAKE_BINARY_DIR}/borrowed)
file(MAKE_DIRECTORY ${borrowed}/include)
foreach(name CLI fmt hwy nlohmann protozero stb xxhash.h)
  file(CREATE_LINK /usr/include/${name} ${borrowed}/include/${name} SYMBOLIC)
endforeach()
set(CMAKE_FIND_ROOT_PATH ${borrowed})
set(CMAKE_PREFIX_PATH /)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
