find_path(UTHASH_INCLUDE_DIR uthash.h REQUIRED)
target_include_directories(dlock_objects SYSTEM PUBLIC ${UTHASH_INCLUDE_DIR})
target_sources(dlock_objects PRIVATE
  agenda.c backend.c buffer.c error.c histogram.c lease.c map.c text.c world.c)
