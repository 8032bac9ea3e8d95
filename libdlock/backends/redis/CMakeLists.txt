pkg_check_modules(HIREDIS REQUIRED IMPORTED_TARGET GLOBAL hiredis)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET GLOBAL libcrypto)
target_link_libraries(dlock_objects PUBLIC PkgConfig::HIREDIS PkgConfig::CRYPTO)
target_sources(dlock_objects PRIVATE
  command.c conn.c diagnose.c login.c poll.c reply.c subscriber.c topology.c view.c)
dlock_test(view_test)

# dlock_embed_lua(NAME FILE...) generates NAME.h, in which the string NAME is the files, joined.
function(dlock_embed_lua name)
  set(bytes "")
  foreach(file ${ARGN})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} hex HEX)
    string(APPEND bytes "${hex}")
  endforeach()
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
  file(CONFIGURE OUTPUT ${DLOCK_GENERATED}/${name}.h @ONLY
       CONTENT "static const char @name@[] = {@bytes@0};\n")
endfunction()
