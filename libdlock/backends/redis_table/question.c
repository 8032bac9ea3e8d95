/* Operators' queries. Each is a call of its own, outside the turns of the lease, so an engine that
 * is refused a lease can still look. */
#include "backends/redis/diagnose.h"
#include "backends/redis_table/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RETRY_PAUSE (20 * MILLISECOND)
enum { IN_FLIGHT_MAX = 8 };

struct question {
    struct redis_table *owner;
    struct query *query;
    struct list link;
    struct timer limit, retry;
    struct redis_conn *conn; /* While in flight. */
    struct table *table;
    size_t servers_seen; /* In a diagnosis: the tables whose servers it has looked at. */
    bool evicts;
};

static void land(struct question *question)
{
    question->conn = NULL;
    question->owner->questions_in_flight--;
    questions_send_soon(question->owner);
}

static void finish(struct question *question, const dlock_error *failure)
{
    struct query *query = question->query;
    if (question->conn) {
        redis_forget(question->conn, question);
        land(question);
    }
    list_remove(&question->link);
    timer_stop(owner_agenda(question->owner), &question->limit);
    timer_stop(owner_agenda(question->owner), &question->retry);
    free(question);
    query_finish(query, failure);
}

/* Answers */

static void add_lock(struct query *query, const redisReply *row)
{
    enum { NAME, HOLDERS, WAITERS, ENTRIES };
    enum { INFO, NUMBER, AGE, MIN_HOLD_LEFT, FLAGS, PERMITS, VALUES };
    query_add_lock(query, redis_span(redis_at(row, NAME)), redis_number(redis_at(row, HOLDERS)),
                   redis_number(redis_at(row, WAITERS)));
    for (size_t at = ENTRIES; at + VALUES <= redis_count(row); at += VALUES) {
        const char *flags = redis_text(redis_at(row, at + FLAGS));
        uint64_t number = redis_number(redis_at(row, at + NUMBER));
        struct sighting sighting = {
            .info = redis_span(redis_at(row, at + INFO)),
            .number = number,
            .age_ms = redis_number(redis_at(row, at + AGE)) / MILLISECOND,
            .min_hold_left_ms = redis_number(redis_at(row, at + MIN_HOLD_LEFT)) / MILLISECOND,
            .permits = (uint32_t)redis_number(redis_at(row, at + PERMITS)),
            .granted = number > 0,
            .shared = strchr(flags, 's') != NULL,
            .revoked = strchr(flags, 'r') != NULL,
            .released = strchr(flags, 'k') != NULL,
        };
        query_add_entry(query, &sighting);
    }
}

/* A cursor is "TABLE:SCAN". */
static void set_cursor(struct question *question, const char *scan)
{
    size_t index = (size_t)(question->table - question->owner->tables) + (strcmp(scan, "0") == 0);
    char cursor[64];
    (void)snprintf(cursor, sizeof cursor, "%zu:%.20s", index, scan);
    if (index < question->owner->table_count)
        query_set_cursor(question->query, span_of(cursor));
}

static void take_answer(struct question *question, const redisReply *reply)
{
    struct query *query = question->query;
    const redisReply *answer = redis_at(reply, REPLY_ANSWER);
    uint64_t grace = redis_number(redis_at(reply, REPLY_GRACE));
    query->grace_ms = (uint32_t)((grace + MILLISECOND - 1) / MILLISECOND);
    if (query->kind == QUERY_REVOKE) {
        query->broken = (uint32_t)redis_number(answer);
    } else if (query->kind == QUERY_DIAGNOSE) {
        findings_add(question->owner, query, answer, question->evicts);
    } else {
        for (size_t i = query->kind == QUERY_LIST; i < redis_count(answer); i++)
            add_lock(query, redis_at(answer, i));
        if (query->kind == QUERY_LIST)
            set_cursor(question, redis_text(redis_at(answer, 0)));
    }
}

static void on_retry(struct timer *timer)
{
    questions_send_soon(container_of(timer, struct question, retry)->owner);
}

static void on_answer(void *context, const redisReply *reply)
{
    struct question *question = context;
    struct redis_conn *conn = question->conn;
    struct agenda *agenda = owner_agenda(question->owner);
    dlock_error failure;
    land(question);
    if (!reply &&
        question->query->kind == QUERY_REVOKE) { /* Again, it might hit the next holder. */
        error_set(&failure, DLOCK_UNAVAILABLE,
                  "Redis at %s did not answer, so the lock may or may not be broken: look, and "
                  "try again",
                  redis_conn_name(conn));
        finish(question, &failure);
    } else if (!reply || table_detour(question->table, conn, reply) != REDIS_NO_DETOUR) {
        timer_start(agenda, &question->retry, agenda->now + RETRY_PAUSE, on_retry);
    } else if (span_is(redis_span(redis_at(reply, REPLY_STATUS)), "ok")) {
        take_answer(question, reply);
        finish(question, NULL);
    } else {
        table_explain(question->owner, redis_conn_name(conn), reply, &failure);
        finish(question, &failure);
    }
}

static void on_info(void *context, const redisReply *reply)
{
    struct question *question = context;
    const char *server = redis_conn_name(question->conn);
    land(question);
    if (!reply)
        return;
    question->servers_seen++;
    question->evicts |= redis_diagnose_server(question->query, server, reply, false);
}

/* Asking */

static bool read_cursor(const struct question *question, size_t *index, struct span *scan)
{
    const char *cursor = question->query->cursor;
    *scan = span_of(cursor[0] ? cursor : "0:0");
    struct span table = span_cut(scan, ':');
    *index = span_number(table);
    return table.size > 0 && strspn(table.bytes, "0123456789") == table.size &&
           *index < question->owner->table_count && scan->size > 0 && scan->size < 20 &&
           strspn(scan->bytes, "0123456789") == scan->size;
}

static void send_script(struct question *question, struct span scan)
{
    static const char *const kinds[] = {
        [QUERY_INSPECT] = "i", [QUERY_LIST] = "l", [QUERY_REVOKE] = "b", [QUERY_DIAGNOSE] = "x"};
    struct redis_table *owner = question->owner;
    const struct query *query = question->query;
    char text[1 + NAME_SIZE_MAX + 1], reason[400];
    table_begin_command(question->table, "", 0, kinds[query->kind], "query 0 0 0 0 0");
    (void)snprintf(text, sizeof text, "n%s", query->name ? query->name : "");
    redis_add_text(&owner->command, text);
    if (query->kind == QUERY_REVOKE) {
        (void)snprintf(text, sizeof text, "%" PRIu64 " %s", query->number,
                       text_printable(reason, sizeof reason, span_of(query->reason), false));
        scan = span_of(text);
    }
    redis_add(&owner->command, scan.bytes, scan.size);
    redis_eval(question->conn, &owner->script, &owner->command, on_answer, question);
}

/* The next primary that a diagnosis has not looked at, or NULL. */
static struct redis_conn *next_server(struct question *question)
{
    struct redis_table *owner = question->owner;
    for (; question->servers_seen < owner->table_count; question->servers_seen++) {
        struct redis_conn *conn =
            redis_primary(owner->topology, owner->tables[question->servers_seen].slot, NULL);
        for (size_t i = 0; conn && i < question->servers_seen; i++)
            if (conn == redis_primary(owner->topology, owner->tables[i].slot, NULL))
                conn = NULL;
        if (conn)
            return conn;
    }
    return NULL;
}

static void send_question(struct question *question)
{
    struct redis_table *owner = question->owner;
    const struct query *query = question->query;
    dlock_error why;
    size_t index = 0;
    struct span scan = span_of("");
    if (owner->tables && query->kind == QUERY_LIST && !read_cursor(question, &index, &scan)) {
        error_set(&why, DLOCK_INVALID,
                  "that is not a cursor from this back end: list from the start");
        finish(question, &why);
        return;
    }
    bool by_name = query->kind == QUERY_INSPECT || query->kind == QUERY_REVOKE;
    if (owner->tables)
        question->table = by_name ? table_for(owner, query->name) : &owner->tables[index];
    if (!redis_primary(owner->topology, owner->tables ? question->table->slot : 0, &why)) {
        if (is_refusal(&why))
            finish(question, &why);
        return;
    }
    if (!owner->tables)
        return;
    owner->questions_in_flight++;
    if (query->kind == QUERY_DIAGNOSE && (question->conn = next_server(question))) {
        redis_send_words(question->conn, (const char *[]){"INFO", NULL}, on_info, question);
    } else {
        question->conn = table_route(question->table);
        send_script(question, scan);
    }
}

static void send_questions(struct task *task)
{
    struct redis_table *owner = container_of(task, struct redis_table, question_task);
    list_each_safe(node, &owner->questions) {
        struct question *question = container_of(node, struct question, link);
        if (owner->questions_in_flight == IN_FLIGHT_MAX)
            return;
        if (!question->conn && !timer_running(&question->retry))
            send_question(question);
    }
}

void questions_send_soon(struct redis_table *owner)
{
    task_defer(owner_agenda(owner), &owner->question_task, send_questions);
}

static void on_overdue(struct timer *timer)
{
    struct question *question = container_of(timer, struct question, limit);
    struct backend *backend = &question->owner->backend;
    dlock_error why;
    int code = question->table ? tenure_obstacle(question->table, &why)
                               : backend->ops->obstacle(backend, NULL, &why);
    if (code == DLOCK_OK || why.retry_after_ms)
        error_set(&why, DLOCK_UNAVAILABLE, "Redis did not answer in time: try again");
    finish(question, &why);
}

void question_start(struct redis_table *owner, struct query *query)
{
    struct agenda *agenda = owner_agenda(owner);
    struct question *question = malloc(sizeof *question);
    if (!question) {
        shortage_add_query(&owner->shortage, query);
        return;
    }
    *question = (struct question){.owner = owner, .query = query};
    list_append(&owner->questions, &question->link);
    timer_start(agenda, &question->limit, agenda->now + owner->backend.lease_us, on_overdue);
    questions_send_soon(owner);
}

void questions_end(struct redis_table *owner)
{
    dlock_error failure;
    error_set(&failure, DLOCK_CLOSED, "the back end was closed before Redis answered");
    for (struct list *node; (node = list_pop(&owner->questions));)
        finish(container_of(node, struct question, link), &failure);
    shortage_end(&owner->shortage);
    task_cancel(&owner->question_task);
}
