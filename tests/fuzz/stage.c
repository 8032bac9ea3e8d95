#include "stage.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum { CONNECTIONS = 8, LONGEST_PAUSE = 16 };

struct io_conn {
    const struct io_handler *handler; /* NULL while it is free. */
    void *context;
    struct task opening;
};

struct io {
    struct world world;
    uint32_t random;
    struct io_conn conns[CONNECTIONS];
};

static void count_up(struct world *world, void *bytes, size_t size)
{
    struct io *io = container_of(world, struct io, world);
    io->random++;
    memset(bytes, 0, size);
    memcpy(bytes, &io->random, earlier(size, sizeof io->random));
}

struct io *stage_open(void)
{
    static struct io io;
    io = (struct io){.world.random = count_up};
    agenda_init(&io.world.agenda, 1000 * SECOND);
    return &io;
}

void stage_close(struct io *io)
{
    agenda_settle(&io->world.agenda);
    for (size_t i = 0; i < CONNECTIONS; i++)
        if (io->conns[i].handler)
            abort();
    if (agenda_next(&io->world.agenda) != NEVER)
        abort();
}

bool stage_next(struct span *script, char *action, struct span *rest)
{
    if (script->size == 0)
        return false;
    *action = script->bytes[0];
    const char *end = memmem(script->bytes + 1, script->size - 1, "\n--", 3);
    *rest = (struct span){script->bytes + 1,
                          end ? (size_t)(end - script->bytes) - 1 : script->size - 1};
    size_t used = end ? rest->size + 4 : script->size;
    *script = (struct span){script->bytes + used, script->size - used};
    return true;
}

static void pass(struct agenda *agenda, uint64_t duration)
{
    for (uint64_t end = agenda->now + duration; agenda->now < end; agenda_settle(agenda))
        agenda_advance(agenda, earlier(end, later(agenda_next(agenda), agenda->now + MILLISECOND)));
}

void stage_play(struct io *io, char action, struct span rest)
{
    struct agenda *agenda = &io->world.agenda;
    agenda_settle(agenda);
    if (action >= '0' && action < '0' + CONNECTIONS) {
        struct io_conn *conn = &io->conns[action - '0'];
        if (conn->handler && rest.size > 0)
            conn->handler->received(conn->context, rest.bytes, rest.size);
    } else if (action >= 'a' && action < 'a' + CONNECTIONS && io->conns[action - 'a'].handler) {
        struct io_conn conn = io->conns[action - 'a'];
        dlock_error cause;
        error_set(&cause, DLOCK_UNAVAILABLE, "it broke");
        io_disconnect(&io->conns[action - 'a']);
        conn.handler->closed(conn.context, &cause);
    } else if (action == 't' || action == 'T') {
        pass(agenda,
             earlier(rest.size, LONGEST_PAUSE) * (action == 't' ? 10 * MILLISECOND : SECOND));
    }
    agenda_settle(agenda);
}

void stage_frame(struct buffer *out, struct span body)
{
    buffer_append(out, "\1", 1);
    buffer_append(out, &(uint64_t){htobe64(body.size)}, sizeof(uint64_t));
    buffer_append(out, body.bytes, body.size);
}

static void open_conn(struct task *task)
{
    struct io_conn *conn = container_of(task, struct io_conn, opening);
    conn->handler->opened(conn->context);
}

struct io_conn *io_connect(struct io *io, const struct io_endpoint *endpoint,
                           const struct io_handler *handler, void *context)
{
    for (struct io_conn *conn = io->conns; conn < io->conns + CONNECTIONS; conn++) {
        if (conn->handler)
            continue;
        *conn = (struct io_conn){.handler = handler, .context = context};
        task_defer(&io->world.agenda, &conn->opening, open_conn);
        return conn;
    }
    return NULL;
}

void io_disconnect(struct io_conn *conn)
{
    task_cancel(&conn->opening);
    conn->handler = NULL;
}

void io_send(struct io_conn *conn, const void *bytes, size_t size)
{
    if (!conn->handler)
        abort();
}

struct world *io_world(struct io *io)
{
    return &io->world;
}

uint64_t io_wall_us(struct io *io)
{
    return io->world.agenda.now;
}

void io_recheck_address(struct io_conn *conn)
{
}

void io_drain(struct io_conn *conn)
{
}

void io_wake(struct io *io, struct list *sleepers)
{
}

/* No target has a thread, a file or a descriptor, so none may get as far as these. */
#define UNREACHED(signature) \
    signature                \
    {                        \
        abort();             \
    }

UNREACHED(int io_open(struct io **io, dlock_error *error))
UNREACHED(void io_close(struct io *io))
UNREACHED(void io_barge(struct io *io))
UNREACHED(void io_enter(struct io *io))
UNREACHED(void io_leave(struct io *io))
UNREACHED(void io_pin(struct io *io))
UNREACHED(void io_unpin(struct io *io))
UNREACHED(bool io_inherited(const struct io *io))
UNREACHED(void io_sleep(struct io *io, struct list *sleepers, uint64_t until))
UNREACHED(int io_start_thread(pthread_t *thread, void *(*run)(void *), void *with,
                              dlock_error *error))
UNREACHED(int io_read_file(struct io *io, const char *path, char *text, size_t size,
                           dlock_error *error))
UNREACHED(int io_descriptor(const struct io_conn *conn))
