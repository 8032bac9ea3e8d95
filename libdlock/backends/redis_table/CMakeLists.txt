dlock_embed_lua(table_script
  script/fast.lua script/store.lua script/header.lua script/lease.lua script/records.lua
  script/queue.lua script/operations.lua script/queries.lua script/main.lua)
target_sources(dlock_objects PRIVATE
  call.c findings.c news.c place.c question.c redis_table.c tenure.c vigil.c)
