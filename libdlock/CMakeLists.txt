# Each folder adds its sources and dependencies to dlock_objects. The shared library is those objects
# behind a version script; tests link them directly.
add_library(dlock_objects OBJECT)
target_include_directories(dlock_objects PUBLIC . include)
target_include_directories(dlock_objects SYSTEM PUBLIC ${DLOCK_GENERATED})
target_compile_options(dlock_objects PRIVATE -fno-semantic-interposition)
target_link_libraries(dlock_objects PUBLIC Threads::Threads)

add_subdirectory(core)
add_subdirectory(backends)
