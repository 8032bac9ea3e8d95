add_library(wall_clock MODULE wall_clock.c)
set_target_properties(wall_clock PROPERTIES
    C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/faults)
