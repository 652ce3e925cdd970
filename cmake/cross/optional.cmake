# The compiled libraries have no Mac build here, so the cross build is linked without them. The
# sources that use them are still compiled for macOS, against the host's headers.
foreach(name curl pcre2.h utf8proc.h zconf.h zlib.h)
  file(GLOB header /usr/include/${name} /usr/include/*-linux-gnu/${name})
  if(header)
    list(GET header 0 header)
    file(CREATE_LINK ${header} ${borrowed}/include/${name} SYMBOLIC)
  endif()
endforeach()

add_library(milane_optional OBJECT src/formats/zip.cpp src/nn/hub/http.cpp src/nn/text/unicode.cpp)
target_link_libraries(milane_optional PRIVATE milane_settings milane_dependencies)
target_compile_definitions(milane_optional PRIVATE MILANE_WITH_CURL MILANE_WITH_TEXT MILANE_WITH_ZLIB)
