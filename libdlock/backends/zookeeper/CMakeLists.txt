find_path(ZOOKEEPER_INCLUDE_DIR zookeeper/zookeeper.h REQUIRED)
find_library(ZOOKEEPER_LIBRARY zookeeper_mt REQUIRED)
target_include_directories(dlock_objects SYSTEM PUBLIC ${ZOOKEEPER_INCLUDE_DIR})
target_link_libraries(dlock_objects PUBLIC ${ZOOKEEPER_LIBRARY})
target_sources(dlock_objects PRIVATE
  admit.c batch.c break.c diagnose.c explain.c inspect.c job.c join.c keeper.c layout.c link.c
  page.c place.c queue.c record.c session.c setup.c sweep.c watch.c zookeeper.c)
