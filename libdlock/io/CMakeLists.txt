# A library of its own, so that the simulation can link another in its place.
pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET libuv>=1.44)
find_package(OpenSSL 1.1.1 REQUIRED)

add_library(dlock_io STATIC conn.c loop.c sockets.c tls.c)
target_include_directories(dlock_io PRIVATE .. ../include)
target_compile_options(dlock_io PRIVATE -fno-semantic-interposition)
target_link_libraries(dlock_io PRIVATE PkgConfig::LIBUV OpenSSL::SSL Threads::Threads)

dlock_test(loop_test)
