target_sources(dlock_objects PRIVATE address.c registry.c)
add_subdirectory(local)
add_subdirectory(redis)
add_subdirectory(zookeeper)
