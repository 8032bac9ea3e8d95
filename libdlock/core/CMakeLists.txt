find_path(UTHASH_INCLUDE_DIR uthash.h REQUIRED)
find_path(BSD_TREE_INCLUDE_DIR bsd/sys/tree.h REQUIRED)
target_include_directories(dlock_objects SYSTEM PUBLIC ${UTHASH_INCLUDE_DIR} ${BSD_TREE_INCLUDE_DIR})
target_sources(dlock_objects PRIVATE
  agenda.c arena.c backend.c buffer.c caller.c engine.c error.c histogram.c hold.c hold_record.c
  inquiry.c lease.c map.c order.c pacing.c query.c queue.c readiness.c report.c session.c slot.c stake.c
  text.c ticket.c topic.c world.c)

dlock_test(agenda_test)
dlock_test(hold_test rig.c)
dlock_test(inquiry_test rig.c)
dlock_test(lease_test rig.c)
dlock_test(pacing_test rig.c)
dlock_test(queue_test rig.c)
dlock_test(text_test)
