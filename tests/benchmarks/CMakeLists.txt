add_executable(bench-delay delay.c)
add_executable(bench-worker workers/c/worker.c workers/c/libraries.c)
target_link_libraries(bench-worker PRIVATE dlock PkgConfig::HIREDIS Threads::Threads m)
set_target_properties(bench-delay bench-worker
                      PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
