# arm64 macOS from Linux, with the `zig` on the PATH. The result is linked, and cannot be run here.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
find_program(MILANE_ZIG zig REQUIRED)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES MILANE_ZIG)

# CMake wants each tool to be one word.
function(milane_zig_tool variable name)
  set(script ${CMAKE_BINARY_DIR}/zig/${name})
  list(JOIN ARGN " " flags)
  file(CONFIGURE OUTPUT ${script} CONTENT "#!/bin/sh\nexec '${MILANE_ZIG}' ${name} ${flags} \"$@\"\n")
  file(CHMOD ${script} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  set(${variable} ${script} CACHE FILEPATH "")
endfunction()

set(flags -target aarch64-macos -g0 -fno-sanitize=undefined)
milane_zig_tool(CMAKE_C_COMPILER cc ${flags})
milane_zig_tool(CMAKE_CXX_COMPILER c++ ${flags})
milane_zig_tool(CMAKE_AR ar)
milane_zig_tool(CMAKE_RANLIB ranlib)
set(CMAKE_INSTALL_NAME_TOOL true CACHE FILEPATH "")
include(${CMAKE_CURRENT_LIST_DIR}/headers.cmake)
