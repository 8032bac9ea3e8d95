target_sources(dlock_objects PRIVATE redlock.c)
