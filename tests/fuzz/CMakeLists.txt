# With clang and -DDLOCK_SANITIZE=fuzzer-no-link,..., these are programs. Any other build only
# compiles them.
set(targets client_fuzz engine_fuzz records_fuzz url_fuzz)
add_library(fuzz_stage OBJECT stage.c)
target_link_libraries(fuzz_stage PUBLIC dlock_objects)

foreach(target ${targets})
  if(DLOCK_SANITIZE MATCHES fuzzer)
    add_executable(${target} ${target}.c)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${target} OBJECT ${target}.c)
  endif()
  target_link_libraries(${target} PRIVATE fuzz_stage dlock_objects)
endforeach()
