target_sources(dlock_objects PRIVATE local.c table.c)
