pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET GLOBAL hiredis)
target_link_libraries(dlock_objects PUBLIC PkgConfig::HIREDIS)
target_sources(dlock_objects PRIVATE
  command.c conn.c diagnose.c login.c poll.c reply.c subscriber.c topology.c view.c)
dlock_test(view_test)

# dlock_embed_lua(NAME FILE...) generates NAME.h, in which the redis_script NAME is the files, joined.
function(dlock_embed_lua name)
  set(source "")
  foreach(file ${ARGN})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} text)
    string(APPEND source "${text}")
  endforeach()
  string(SHA1 sha1 "${source}")
  string(HEX "${source}" bytes)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
  file(CONFIGURE OUTPUT ${DLOCK_GENERATED}/${name}.h @ONLY CONTENT
       "static const struct redis_script @name@ = {(const char[]){@bytes@0}, \"@sha1@\"};\n")
endfunction()
