target_sources(dlock_objects PRIVATE redis_pair.c twin.c)
