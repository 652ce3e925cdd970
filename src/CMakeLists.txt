# In the order of docs/architecture.md: a layer includes only those before it.
set(layers base mil formats kernels interpreter transforms engine runtime apple devices nn train lab
           capi)

set(objects)
foreach(layer IN LISTS layers)
  file(GLOB_RECURSE present CONFIGURE_DEPENDS ${layer}/*.cpp)
  if(present)
    add_library(milane_${layer} OBJECT)
    milane_add_sources(milane_${layer} ${CMAKE_CURRENT_SOURCE_DIR}/${layer})
    target_link_libraries(milane_${layer} PRIVATE milane_settings milane_dependencies)
    list(APPEND objects $<TARGET_OBJECTS:milane_${layer}>)
  endif()
endforeach()
target_compile_definitions(milane_base PRIVATE MILANE_VERSION="${PROJECT_VERSION}")

# MPI is opened at run time, and only under mpirun, so nothing is linked with it.
if(MILANE_WITH_MPI AND NOT CMAKE_CROSSCOMPILING)
  find_package(MPI QUIET COMPONENTS C)
endif()
if(MILANE_WITH_MPI AND MPI_C_FOUND)
  list(GET MPI_C_LIBRARIES 0 mpi_library)
  list(TRANSFORM MPI_C_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE mpi_includes)
  set_property(SOURCE train/ranks.cpp PROPERTY COMPILE_OPTIONS ${mpi_includes})
  set_property(SOURCE train/ranks.cpp PROPERTY COMPILE_DEFINITIONS
               MILANE_WITH_MPI OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX MILANE_MPI_LIBRARY="${mpi_library}")
endif()
# Alone, so that the wheel, which has no MPI, finds all the rest in the compiler's cache.
set_property(SOURCE train/ranks.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

# Everything, hidden names included: for the command, the tests and the Python module.
add_library(milane_internal STATIC ${objects})
set_target_properties(milane_internal PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(milane_internal INTERFACE milane_settings milane_dependencies)

add_executable(milane_cli)
milane_add_sources(milane_cli ${CMAKE_CURRENT_SOURCE_DIR}/cli)
target_link_libraries(milane_cli PRIVATE milane_internal)
set_target_properties(milane_cli PROPERTIES OUTPUT_NAME milane)

# No inner loop lives in these, and they take a third of a cold build at -O2.
foreach(target milane_lab milane_cli milane_capi)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

# What `milane trace` loads into other programs. In C, so that it needs no runtime of ours, and
# takes none of the sanitizers from the C++ flags.
add_library(milane_trace SHARED lab/trace/injected.c)
target_compile_options(milane_trace PRIVATE -Wall -Wextra -Wno-missing-field-initializers -fexceptions)
target_link_libraries(milane_trace PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(milane_cli milane_trace)

# What users link: the public surface alone.
add_library(milane SHARED ${objects})
add_library(milane::milane ALIAS milane)
target_link_libraries(milane PRIVATE milane_dependencies)
target_include_directories(milane INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(milane INTERFACE cxx_std_20)
set_target_properties(milane PROPERTIES LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION}
                                        SOVERSION ${PROJECT_VERSION_MAJOR})
if(NOT APPLE)
  target_link_options(milane PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endif()
