include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/milane)

install(TARGETS milane EXPORT milane INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS milane_cli milane_trace)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/milane TYPE INCLUDE)
install(EXPORT milane FILE milaneConfig.cmake NAMESPACE milane:: DESTINATION ${package_folder})
write_basic_package_version_file(milaneConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/milaneConfigVersion.cmake DESTINATION ${package_folder})

# Relative to the .pc file, so that `cmake --install --prefix` and moving the copy both work.
file(RELATIVE_PATH headers_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/milane.pc.in milane.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/milane.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
