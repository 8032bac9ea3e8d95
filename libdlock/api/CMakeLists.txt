pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)

set(proto ${PROJECT_SOURCE_DIR}/proto)
set(messages ${DLOCK_GENERATED}/dlock/v1/dlock.pb-c)
add_custom_command(
  OUTPUT ${messages}.c ${messages}.h
  COMMAND ${PROTOC_C} -I${proto} --c_out=${DLOCK_GENERATED} ${proto}/dlock/v1/dlock.proto
  DEPENDS ${proto}/dlock/v1/dlock.proto)
add_custom_target(dlock_messages DEPENDS ${messages}.c ${messages}.h)
add_dependencies(dlock_objects dlock_messages)

target_link_libraries(dlock_objects PUBLIC PkgConfig::PROTOBUF_C)
target_sources(dlock_objects PRIVATE
  ${messages}.c acquire.c asking.c call.c channel.c client.c duration.c handle.c holding.c inquire.c
  lane.c ownership.c requests.c served.c service.c tenure.c url.c url_options.c watch.c wire.c
  wire_report.c)

dlock_test(client_test)
dlock_test(url_test)
