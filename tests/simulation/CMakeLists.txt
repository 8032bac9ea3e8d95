# The library's objects with this folder in place of dlock_io. It is built only on request, so that
# other builds need no Lua.
pkg_check_modules(LUA IMPORTED_TARGET lua5.1)
if(LUA_FOUND)
  add_executable(simulation EXCLUDE_FROM_ALL
    caller.c checker.c faults.c fleet.c hash.c main.c network.c process.c resp.c run.c script.c
    servers.c)
  target_link_libraries(simulation PRIVATE dlock_objects PkgConfig::LUA)
  target_link_options(simulation PRIVATE LINKER:--wrap=getpid,--wrap=gethostname)
  set_target_properties(simulation PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
