/* A question goes to every voter within reach, and is answered by those that reply. */
#include "backends/redis/diagnose.h"
#include "backends/redis_keys/keys.h"
#include "backends/redlock/redlock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum row_part { ROW_NAME, ROW_ID, ROW_INFO, ROW_NUMBER, ROW_AGE, ROW_REVOKED };

/* What one voter is asked, and has said of the key. */
struct hearing {
    struct key_question *question;
    struct redis_conn *conn; /* While in flight. */
    bool answered, found, importing;
    bool spent; /* A break went unanswered. Sent again, it might hit the next holder. */
    char id[ENTRY_ID_SIZE + 1]; /* Empty for another client's key. */
    char info[ENTRY_INFO_MAX];
    struct sighting sighting;
};

struct key_question {
    struct list link;
    struct keys *keys;
    struct query *query;
    struct timer timer;
    uint64_t give_up_at;
    unsigned part;    /* Being listed: a Redlock server, or a slot that stands for its primary. */
    const char *scan; /* That server's cursor. */
    bool due, asked, evicts;
    struct hearing hearings[];
};

static struct voter *voter_of(const struct hearing *hearing)
{
    return &hearing->question->keys->voters[hearing - hearing->question->hearings];
}

static unsigned slot_asked(const struct hearing *hearing)
{
    const struct key_question *question = hearing->question;
    return question->query->kind == QUERY_LIST
               ? question->part
               : keys_slot(voter_of(hearing), question->query->name);
}

static void finish(struct key_question *question, const dlock_error *failure)
{
    struct query *query = question->query;
    for (size_t i = 0; i < question->keys->voter_count; i++)
        if (question->hearings[i].conn)
            redis_forget(question->hearings[i].conn, &question->hearings[i]);
    timer_stop(keys_agenda(question->keys), &question->timer);
    list_remove(&question->link);
    free(question);
    query_finish(query, failure);
}

static void refuse(struct key_question *question, int code, const char *message)
{
    dlock_error failure;
    error_set(&failure, code, "%s", message);
    finish(question, &failure);
}

/* Answers */

static struct sighting read_row(const redisReply *row)
{
    return (struct sighting){.info = redis_span(redis_at(row, ROW_INFO)),
                             .number = redis_number(redis_at(row, ROW_NUMBER)),
                             .age_ms = redis_number(redis_at(row, ROW_AGE)) / MILLISECOND,
                             .revoked = redis_number(redis_at(row, ROW_REVOKED)) != 0,
                             .granted = true};
}

static void keep_row(struct hearing *hearing, const redisReply *row)
{
    hearing->found = true;
    hearing->sighting = read_row(row);
    struct span *info = &hearing->sighting.info;
    info->size = earlier(info->size, sizeof hearing->info);
    info->bytes = memcpy(hearing->info, info->bytes, info->size);
    text_copy_valid(hearing->id, sizeof hearing->id, redis_span(redis_at(row, ROW_ID)));
}

/* The first slot of the Cluster's next primary after the one that has `slot`; 0 after the last. */
static unsigned next_primary(struct voter *voter, unsigned slot)
{
    const struct redis_conn *passed = redis_primary(voter->topology, slot, NULL);
    while (++slot < REDIS_SLOTS) {
        const struct redis_conn *conn = redis_primary(voter->topology, slot, NULL);
        if (!conn)
            return slot; /* Its page will say why. */
        if (conn == passed)
            continue;
        unsigned first = 0;
        while (redis_primary(voter->topology, first, NULL) != conn)
            first++;
        if (first == slot)
            return slot;
        passed = conn;
    }
    return 0;
}

static void add_page(struct key_question *question, struct voter *voter, const redisReply *reply)
{
    struct query *query = question->query;
    for (size_t i = 1; i < redis_count(reply); i++) {
        struct sighting sighting = read_row(redis_at(reply, i));
        query_add_lock(query, redis_span(redis_at(redis_at(reply, i), ROW_NAME)), 1, 0);
        query_add_entry(query, &sighting);
    }
    const char *scan = redis_text(redis_at(reply, 0));
    unsigned part = question->part;
    if (strcmp(scan, "0") == 0 && (!voter_in_cluster(voter) || !(part = next_primary(voter, part))))
        return;
    char cursor[64];
    (void)snprintf(cursor, sizeof cursor, "%u:%s", part, scan);
    query_set_cursor(query, span_of(cursor));
}

static void add_promises(struct key_question *question)
{
    struct keys *keys = question->keys;
    if (keys_by_majority(keys)) {
        redlock_diagnose(keys, question->query, question->evicts);
        return;
    }
    if (keys->mode != MODE_HALF)
        redis_topology_diagnose(keys->voters[0].topology, question->query);
    if (keys->voters[0].trouble.code)
        query_add_finding(question->query, DLOCK_FINDING_PROBLEM, NULL, "%s",
                          keys->voters[0].trouble.message);
    else
        query_add_finding(question->query, DLOCK_FINDING_WARNING,
                          "once no other client takes these locks, move to the default layout: see "
                          "docs/migration.md",
                          "the %s keys keep P5, and P2 among dlock's grants; P1 and P3 hold only "
                          "until Redis loses a key, as at a restart or failover",
                          keys->hashes ? "Redisson" : "plain");
}

/* The key that most voters have, and how many have it. */
static const struct hearing *likeliest(const struct key_question *question, size_t *votes)
{
    const struct hearing *best = NULL;
    *votes = 0;
    for (size_t i = 0; i < question->keys->voter_count; i++) {
        const struct hearing *hearing = &question->hearings[i];
        size_t same = 0;
        for (size_t j = 0; hearing->found && j < question->keys->voter_count; j++)
            same += question->hearings[j].found && !strcmp(question->hearings[j].id, hearing->id);
        if (same > *votes) {
            best = hearing;
            *votes = same;
        }
    }
    return best;
}

static void conclude(struct key_question *question, const struct hearing *holder)
{
    struct query *query = question->query;
    if (query->kind == QUERY_REVOKE && holder && !holder->id[0]) {
        refuse(
            question, DLOCK_UNSUPPORTED,
            "another client holds it, which dlock cannot warn: stop that client, then delete the "
            "key if it stays");
        return;
    }
    if (query->kind == QUERY_DIAGNOSE) {
        add_promises(question);
    } else if (query->kind == QUERY_REVOKE) {
        query->broken = holder != NULL;
    } else if (holder) {
        query_add_lock(query, span_of(query->name), 1, 0);
        query_add_entry(query, &holder->sighting);
    }
    finish(question, NULL);
}

/* A key that the silent voters could make a majority of counts as held. */
static void review(struct key_question *question)
{
    struct keys *keys = question->keys;
    size_t answered = 0;
    size_t awaited = 0;
    size_t spent = 0;
    size_t votes;
    for (size_t i = 0; i < keys->voter_count; i++) {
        answered += question->hearings[i].answered;
        awaited += question->hearings[i].conn != NULL;
        spent += question->hearings[i].spent;
    }
    const struct hearing *holder = likeliest(question, &votes);
    bool possible = votes + keys->voter_count - answered >= keys->majority;
    bool certain =
        question->query->kind != QUERY_DIAGNOSE && (votes >= keys->majority || !possible);
    if (answered >= keys->majority && (certain || awaited == 0))
        conclude(question, possible ? holder : NULL);
    else if (spent >= keys->majority)
        refuse(question, DLOCK_UNAVAILABLE,
               "Redis did not answer, so the lock may or may not be broken: look, and try again");
}

static void on_reply(void *context, const redisReply *reply)
{
    struct hearing *hearing = context;
    struct key_question *question = hearing->question;
    struct query *query = question->query;
    struct voter *voter = voter_of(hearing);
    struct redis_conn *conn = hearing->conn;
    hearing->conn = NULL;
    hearing->spent = !reply && query->kind == QUERY_REVOKE;
    if (reply && query->kind == QUERY_DIAGNOSE) {
        question->evicts |= redis_diagnose_server(query, redis_conn_name(conn), reply, true);
    } else if (redis_failed(reply)) {
        dlock_error failure;
        redis_explain(reply, redis_conn_name(conn), &failure);
        enum redis_detour detour = redis_detour(voter->topology, conn, slot_asked(hearing), reply);
        hearing->importing = detour == REDIS_ASK;
        if (detour == REDIS_NO_DETOUR) {
            finish(question, &failure);
            return;
        }
        reply = NULL;
    } else if (reply && query->kind == QUERY_LIST) {
        add_page(question, voter, reply);
        finish(question, NULL);
        return;
    } else if (redis_at(reply, 1)) {
        keep_row(hearing, redis_at(reply, 1));
    }
    hearing->answered = reply != NULL;
    review(question);
}

/* Asking */

static void send_question(struct hearing *hearing)
{
    const struct query *query = hearing->question->query;
    struct keys *keys = hearing->question->keys;
    struct redis_command *command = &keys->command;
    if (query->kind == QUERY_DIAGNOSE) {
        redis_send_words(hearing->conn, (const char *[]){"INFO", NULL}, on_reply, hearing);
        return;
    }
    redis_add_number(command, query->kind != QUERY_LIST);
    if (query->kind != QUERY_LIST)
        redis_add_text(command, query->name);
    keys_add_settings(voter_of(hearing));
    if (query->kind == QUERY_LIST) {
        redis_add_text(command, "l");
        redis_add_text(command, hearing->question->scan);
        redis_add_text(command, query->name);
    } else if (query->kind == QUERY_REVOKE) {
        redis_add_text(command, "b");
        redis_add_number(command, query->number);
        redis_add_text(command, query->reason);
    } else {
        redis_add_text(command, "i");
    }
    redis_eval(hearing->conn, &keys->look, command, on_reply, hearing);
}

static void ask_soon(struct keys *keys);

static void on_retry(struct timer *timer)
{
    struct key_question *question = container_of(timer, struct key_question, timer);
    question->due = true;
    ask_soon(question->keys);
}

/* Holders put their keys on every Redlock server, so any one that has been up a while will do. */
static unsigned best_to_list(struct keys *keys)
{
    unsigned best = 0;
    uint64_t best_since = NEVER;
    for (unsigned i = 0; i < keys->voter_count; i++) {
        dlock_error unused;
        uint64_t since = redlock_quarantine_end(&keys->voters[i]);
        if (since < best_since && voter_obstacle(&keys->voters[i], NULL, &unused) == DLOCK_OK) {
            best = i;
            best_since = since;
        }
    }
    return best;
}

/* A cursor is "PART:SCAN". False if it is malformed. */
static bool read_cursor(struct key_question *question)
{
    struct keys *keys = question->keys;
    struct span scan = span_of(question->query->cursor);
    if (scan.size == 0) {
        question->part = keys_by_majority(keys) ? best_to_list(keys) : 0;
        question->scan = "0";
        return true;
    }
    uint64_t part = span_number(span_cut(&scan, ':'));
    question->part = (unsigned)part;
    question->scan = scan.bytes;
    return part < (keys_by_majority(keys) ? keys->voter_count : REDIS_SLOTS) && scan.size > 0 &&
           scan.size <= DECIMAL_SIZE_MAX && strspn(scan.bytes, "0123456789") == scan.size;
}

static void ask_voter(struct key_question *question, size_t index)
{
    struct hearing *hearing = &question->hearings[index];
    struct voter *voter = voter_of(hearing);
    unsigned slot = slot_asked(hearing);
    if (hearing->answered || hearing->spent || hearing->conn)
        return;
    hearing->conn = hearing->importing ? redis_importer(voter->topology, slot)
                                       : redis_primary(voter->topology, slot, NULL);
    hearing->importing = false;
    if (hearing->conn)
        send_question(hearing);
}

static void ask(struct key_question *question)
{
    struct keys *keys = question->keys;
    bool lists = question->query->kind == QUERY_LIST;
    bool overdue = keys_now(keys) >= question->give_up_at;
    dlock_error failure;
    int obstacle = keys->backend.ops->obstacle(&keys->backend, question->query->name, &failure);
    if (obstacle && (obstacle != DLOCK_UNAVAILABLE || overdue)) {
        finish(question, &failure);
    } else if (overdue) {
        refuse(question, DLOCK_UNAVAILABLE, "Redis did not answer in time");
    } else if (lists && !question->asked && !read_cursor(question)) {
        refuse(question, DLOCK_INVALID, "that is no cursor: pass the one from the last page");
    } else {
        for (size_t i = 0; i < keys->voter_count; i++) {
            if (!lists || !keys_by_majority(keys) || i == question->part)
                ask_voter(question, i);
            question->asked |= question->hearings[i].conn != NULL;
        }
        timer_start(keys_agenda(keys), &question->timer, keys_now(keys) + 20 * MILLISECOND,
                    on_retry);
    }
}

static void ask_due(struct task *task)
{
    struct keys *keys = container_of(task, struct keys, question_task);
    list_each_safe(node, &keys->questions) {
        struct key_question *question = container_of(node, struct key_question, link);
        if (question->due) {
            question->due = false;
            ask(question);
        }
    }
}

static void ask_soon(struct keys *keys)
{
    task_defer(keys_agenda(keys), &keys->question_task, ask_due);
}

void keys_ask(struct keys *keys, struct query *query)
{
    struct key_question *question =
        calloc(1, sizeof *question + keys->voter_count * sizeof(struct hearing));
    if (!question) {
        shortage_add_query(&keys->shortage, query);
        return;
    }
    question->keys = keys;
    question->query = query;
    question->due = true;
    question->give_up_at = keys_now(keys) + keys->backend.lease_us / 2;
    for (size_t i = 0; i < keys->voter_count; i++)
        question->hearings[i].question = question;
    list_append(&keys->questions, &question->link);
    ask_soon(keys);
}

void keys_end_questions(struct keys *keys)
{
    list_each_safe(node, &keys->questions)
        refuse(container_of(node, struct key_question, link), DLOCK_CLOSED,
               "the engine has stopped");
    task_cancel(&keys->question_task);
}
