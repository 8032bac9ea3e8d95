dlock_embed_lua(keys_operate_lua script/record.lua script/operate.lua)
dlock_embed_lua(keys_look_lua script/record.lua script/look.lua)
target_sources(dlock_objects PRIVATE
  names.c place.c question.c redis_keys.c renewal.c vigil.c voter.c)
