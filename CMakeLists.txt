cmake_minimum_required(VERSION 4.4)

file(STRINGS libdlock/include/dlock.h version_line REGEX "^#define DLOCK_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(dlock VERSION ${version} LANGUAGES C
        DESCRIPTION "Distributed locks on Redis or ZooKeeper")

option(DLOCK_TESTS "Build the C tests, and make warnings errors" OFF)
set(DLOCK_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(DLOCK_GENERATED ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${DLOCK_GENERATED})

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_compile_definitions(_GNU_SOURCE)
# Not every linker's default, and without it LD_LIBRARY_PATH cannot choose the library.
add_link_options(LINKER:--enable-new-dtags)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-unused-parameter $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>)
if(DLOCK_SANITIZE)
  add_compile_options(-fsanitize=${DLOCK_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -O1 -UNDEBUG)
  add_link_options(-fsanitize=${DLOCK_SANITIZE})
endif()
if(DLOCK_TESTS)
  add_compile_options(-Werror)
  pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
  enable_testing()
endif()

# dlock_test(NAME [SOURCE...]) builds NAME.c against the library's insides, for ctest.
function(dlock_test name)
  if(DLOCK_TESTS)
    add_executable(${name} ${name}.c ${ARGN})
    target_link_libraries(${name} PRIVATE dlock_objects dlock_io PkgConfig::CMOCKA)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 120)
  endif()
endfunction()

add_subdirectory(libdlock)
add_subdirectory(agent)
add_subdirectory(packaging)
if(DLOCK_TESTS)
  add_subdirectory(tests/benchmarks)
  add_subdirectory(tests/conformance/runners/c)
  add_subdirectory(tests/simulation)
  add_subdirectory(tests/fuzz)
  add_subdirectory(tests/faults)
endif()
