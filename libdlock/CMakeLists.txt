# Each folder adds its sources and dependencies to dlock_objects. The shared library is those objects
# behind a version script; tests link them directly.
add_library(dlock_objects OBJECT)
target_include_directories(dlock_objects PUBLIC . include)
target_include_directories(dlock_objects SYSTEM PUBLIC ${DLOCK_GENERATED})
target_compile_options(dlock_objects PRIVATE -fno-semantic-interposition)
target_link_libraries(dlock_objects PUBLIC Threads::Threads)

add_subdirectory(core)
add_subdirectory(io)
add_subdirectory(backends)
add_subdirectory(api)

add_library(dlock SHARED)
add_library(dlock::dlock ALIAS dlock)
target_link_libraries(dlock PRIVATE dlock_objects dlock_io)
target_include_directories(dlock PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# nodelete: the fork handlers, and a callback thread that closed its own client, outlast dlclose.
target_link_options(dlock PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libdlock.sym LINKER:-z,nodelete)
set_target_properties(dlock PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 1 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libdlock.sym)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/dlock)
write_basic_package_version_file(dlockConfigVersion.cmake COMPATIBILITY SameMajorVersion)
# Relative, so that the file is right for whatever prefix `cmake --install` is given.
file(RELATIVE_PATH PREFIX_FROM_PKGCONFIG ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" PREFIX_FROM_PKGCONFIG ${PREFIX_FROM_PKGCONFIG})
configure_file(dlock.pc.in dlock.pc @ONLY)

install(TARGETS dlock EXPORT dlock)
install(EXPORT dlock NAMESPACE dlock:: FILE dlockConfig.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/dlockConfigVersion.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/dlock.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES include/dlock.h TYPE INCLUDE)
