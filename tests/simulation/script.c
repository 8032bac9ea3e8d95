#include "script.h"

#include "backends/redis/command.h"
#include "backends/redis/reply.h"
#include "resp.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COMPILED_SCRIPT = 1 }; /* Its place on Lua's stack. */

static struct script_host *current;

static struct span text_at(lua_State *lua, int index)
{
    struct span text;
    text.bytes = luaL_checklstring(lua, index, &text.size);
    return text;
}

static void push_text(lua_State *lua, struct span text)
{
    lua_pushlstring(lua, text.bytes, text.size);
}

static void append_text(lua_State *lua, int index, struct span text)
{
    push_text(lua, text);
    lua_rawseti(lua, -2, index);
}

/* Commands. Each has its name at 1 on the stack, and pushes its result. */

static void push_field(lua_State *lua, int index)
{
    const struct span *value = hash_get(&current->table, text_at(lua, index));
    if (value)
        push_text(lua, *value);
    else
        lua_pushboolean(lua, false);
}

static void do_hget(lua_State *lua, int count)
{
    push_field(lua, 3);
}

static void do_hmget(lua_State *lua, int count)
{
    lua_createtable(lua, count - 2, 0);
    for (int i = 3; i <= count; i++) {
        push_field(lua, i);
        lua_rawseti(lua, -2, i - 2);
    }
}

static void do_hset(lua_State *lua, int count)
{
    int added = 0;
    for (int i = 3; i <= count; i += 2)
        added += hash_set(&current->table, text_at(lua, i), text_at(lua, i + 1));
    lua_pushinteger(lua, added);
}

static void do_hdel(lua_State *lua, int count)
{
    int deleted = 0;
    for (int i = 3; i <= count; i++)
        deleted += hash_delete(&current->table, text_at(lua, i));
    lua_pushinteger(lua, deleted);
}

/* Redis too returns a small hash in one page. */
static void do_hscan(lua_State *lua, int count)
{
    const struct hash *table = &current->table;
    lua_createtable(lua, 2, 0);
    append_text(lua, 1, span_of("0"));
    lua_createtable(lua, 2 * (int)table->count, 0);
    for (int i = 0; i < (int)table->count; i++) {
        append_text(lua, 2 * i + 1, table->rows[i].field);
        append_text(lua, 2 * i + 2, table->rows[i].value);
    }
    lua_rawseti(lua, -2, 2);
}

static void do_time(lua_State *lua, int count)
{
    char digits[DECIMAL_SIZE_MAX];
    lua_createtable(lua, 2, 0);
    append_text(lua, 1, (struct span){digits, redis_decimal(digits, current->now / SECOND)});
    append_text(lua, 2, (struct span){digits, redis_decimal(digits, current->now % SECOND)});
}

static void do_info(lua_State *lua, int count)
{
    lua_pushstring(lua, current->info(current, text_at(lua, 2).bytes));
}

static void do_publish(lua_State *lua, int count)
{
    lua_pushinteger(lua, current->publish(current, text_at(lua, 2), text_at(lua, 3)));
}

static void push_error(lua_State *lua, const char *text)
{
    lua_createtable(lua, 0, 1);
    lua_pushstring(lua, text);
    lua_setfield(lua, -2, "err");
}

/* Returns false if the result is an error. */
static bool dispatch(lua_State *lua)
{
    static const struct {
        const char *name;
        void (*perform)(lua_State *lua, int count);
        int words_min;
        bool writes;
    } commands[] = {
        {"HGET", do_hget, 3, false},   {"INFO", do_info, 2, false},
        {"HSET", do_hset, 4, true},    {"HMGET", do_hmget, 3, false},
        {"TIME", do_time, 1, false},   {"HDEL", do_hdel, 3, true},
        {"HSCAN", do_hscan, 3, false}, {"PUBLISH", do_publish, 3, false},
    };
    const char *name = text_at(lua, 1).bytes;
    for (size_t i = 0; i < sizeof commands / sizeof commands[0]; i++) {
        if (strcmp(name, commands[i].name) != 0 || lua_gettop(lua) < commands[i].words_min)
            continue;
        bool refused = commands[i].writes && current->replica;
        if (refused)
            push_error(lua, "READONLY this is a replica");
        else
            commands[i].perform(lua, lua_gettop(lua));
        return !refused;
    }
    return luaL_error(lua, "this use of %s is not simulated", name);
}

static int redis_call(lua_State *lua)
{
    return dispatch(lua) ? 1 : lua_error(lua);
}

static int redis_pcall(lua_State *lua)
{
    dispatch(lua);
    return 1;
}

static int redis_error_reply(lua_State *lua)
{
    push_error(lua, text_at(lua, 1).bytes);
    return 1;
}

/* Lua's memory. Collecting garbage would be half of the simulation's cost. Nothing in Lua outlives
 * a call, so memory is never freed, and now and then all of it is put back as it was at first. */

enum { HEAP_SIZE = 4 << 20, GARBAGE_MAX = 400 << 10 };

static struct {
    alignas(max_align_t) char bytes[HEAP_SIZE];
    char fresh[HEAP_SIZE];
    size_t used, fresh_size;
} heap;

static void *reallocate(void *context, void *old, size_t old_size, size_t size)
{
    if (size <= old_size)
        return size ? old : NULL;
    if (size > HEAP_SIZE - heap.used)
        return NULL;
    void *block = heap.bytes + heap.used;
    heap.used += (size + 7) / 8 * 8;
    return old ? memcpy(block, old, old_size) : block;
}

static lua_State *compile(struct span source)
{
    static const luaL_Reg redis[] = {
        {"call", redis_call}, {"pcall", redis_pcall}, {"error_reply", redis_error_reply}, {0}};
    lua_State *lua = lua_newstate(reallocate, NULL);
    lua_gc(lua, LUA_GCSTOP, 0);
    luaL_openlibs(lua);
    luaL_register(lua, "redis", redis);
    lua_settop(lua, 0);
    if (luaL_loadbuffer(lua, source.bytes, source.size, "=script")) {
        fprintf(stderr, "%s\n", lua_tostring(lua, -1));
        abort();
    }
    heap.fresh_size = heap.used;
    memcpy(heap.fresh, heap.bytes, heap.used);
    return lua;
}

/* There is one script, and the first call has its source. */
static lua_State *state(struct span source)
{
    static lua_State *lua;
    if (!lua)
        lua = compile(source);
    if (heap.used > heap.fresh_size + GARBAGE_MAX) {
        heap.used = heap.fresh_size;
        memcpy(heap.bytes, heap.fresh, heap.used);
    }
    return lua;
}

/* Calls */

static void set_list(lua_State *lua, const char *name, const struct span *words, size_t count)
{
    lua_createtable(lua, (int)count, 0);
    for (size_t i = 0; i < count; i++)
        append_text(lua, (int)i + 1, words[i]);
    lua_setglobal(lua, name);
}

/* Pops a value, and converts it as Redis does. */
static void put_value(lua_State *lua, struct buffer *out)
{
    if (lua_type(lua, -1) == LUA_TNUMBER) {
        resp_head(out, ':', (int64_t)lua_tonumber(lua, -1));
    } else if (lua_type(lua, -1) == LUA_TSTRING) {
        resp_text(out, text_at(lua, -1));
    } else if (lua_istable(lua, -1)) {
        int count = (int)lua_objlen(lua, -1);
        resp_head(out, '*', count);
        for (int i = 1; i <= count; i++) {
            lua_rawgeti(lua, -1, i);
            put_value(lua, out);
        }
    } else {
        resp_head(out, '$', -1);
    }
    lua_pop(lua, 1);
}

static void put_result(lua_State *lua, struct buffer *out)
{
    if (lua_istable(lua, -1)) {
        lua_getfield(lua, -1, "err");
        if (lua_isstring(lua, -1)) {
            struct span text = text_at(lua, -1);
            buffer_append(out, "-", 1);
            buffer_append(out, text.bytes, text.size);
            buffer_append(out, "\r\n", 2);
            return;
        }
        lua_pop(lua, 1);
    }
    put_value(lua, out);
}

void script_run(struct script_host *host, const struct span *words, size_t count,
                struct buffer *out)
{
    lua_State *lua = state(words[1]);
    current = host;
    totals.scripts++;
    set_list(lua, "KEYS", words + 3, 1);
    set_list(lua, "ARGV", words + 4, count - 4);
    lua_pushvalue(lua, COMPILED_SCRIPT);
    if (lua_pcall(lua, 0, 1, 0) && lua_isstring(lua, -1))
        violation("the script failed: %s", lua_tostring(lua, -1));
    put_result(lua, out);
    lua_settop(lua, COMPILED_SCRIPT);
}
