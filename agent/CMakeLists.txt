find_package(nng CONFIG REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

add_executable(dlock_program
  cli/agent.c
  cli/break.c
  cli/command.c
  cli/doctor.c
  cli/lock_json.c
  cli/lock_table.c
  cli/main.c
  cli/output.c
  cli/ping.c
  cli/run/descendants.c
  cli/run/keeper.c
  cli/run/link.c
  cli/run/run.c
  cli/run/spawn.c
  cli/run/wrapper.c
  cli/status.c
  cli/target.c
  cli/watch.c
  server/backlog.c
  server/connection.c
  server/listener.c
  server/lock_file.c
  server/log.c
  server/metrics.c
  server/server.c)
target_include_directories(dlock_program PRIVATE . ../libdlock/include)
target_link_libraries(dlock_program PRIVATE dlock nng::nng PkgConfig::JANSSON Threads::Threads)
set_target_properties(dlock_program PROPERTIES OUTPUT_NAME dlock)

# The program finds its library in any prefix. In the system's own folders it needs no help.
if(NOT CMAKE_INSTALL_PREFIX STREQUAL "/usr")
  file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(dlock_program PROPERTIES INSTALL_RPATH "$ORIGIN/${library_folder}")
endif()
install(TARGETS dlock_program)
