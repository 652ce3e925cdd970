add_library(milane_dependencies INTERFACE)
find_package(Threads REQUIRED)
find_package(hwy REQUIRED)
target_link_libraries(milane_dependencies INTERFACE Threads::Threads ${CMAKE_DL_LIBS} hwy::hwy
  fmt z pcre2-8 utf8proc curl)
target_compile_definitions(milane_dependencies INTERFACE MILANE_WITH_ZLIB MILANE_WITH_IMAGES
  MILANE_WITH_TEXT MILANE_WITH_CURL)
