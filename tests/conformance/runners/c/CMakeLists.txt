# Uses only the public header and the shared library, as an application does.
add_executable(conformance_runner runner.c verbs.c)
target_link_libraries(conformance_runner PRIVATE dlock Threads::Threads)
set_target_properties(conformance_runner PROPERTIES
  OUTPUT_NAME c RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/conformance)
