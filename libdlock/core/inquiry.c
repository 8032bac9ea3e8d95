#include "core/inquiry.h"

#include "core/bounds.h"
#include "core/order.h"

#include <stdio.h>
#include <stdlib.h>

/* A question costs a server far more than a waiter does, so it counts for more against the limits.
 */
enum { INQUIRY_WEIGHT = 10 };

struct errand {
    struct query query;
    struct inquiry *inquiry;
    struct route *route;
    bool finished;
};

/* It outlives its request until every back end has finished with it. */
struct inquiry {
    struct request request;
    struct engine *engine;
    struct timer timer;
    struct report *report;
    size_t errand_count, unfinished;
    uint64_t token; /* Of the one hold to break; otherwise 0. */
    char name[NAME_SIZE_MAX + 1];
    char text[2 * NOTE_SIZE_MAX];
    struct errand errands[];
};

static void free_inquiry(struct inquiry *inquiry)
{
    request_leave(&inquiry->request);
    inquiry->engine->inquiries--;
    timer_stop(&inquiry->engine->world->agenda, &inquiry->timer);
    dlock_report_free((dlock_report *)inquiry->report);
    free(inquiry);
}

static void on_request_end(struct request *request, enum request_end why)
{
    request_leave(request);
}

static void answer(struct inquiry *inquiry)
{
    struct session *session = inquiry->request.session;
    const struct query *query = &inquiry->errands[0].query;
    if (session && (query->kind == QUERY_REVOKE || inquiry->token))
        session->events->done(session, inquiry->request.id, query->broken);
    else if (session)
        session->events->report(session, inquiry->request.id, &inquiry->report->view,
                                query->kind == QUERY_DIAGNOSE);
    request_leave(&inquiry->request);
}

/* To a diagnosis, a failure is one more finding. */
static void fail(struct errand *errand, const dlock_error *failure)
{
    if (errand->query.kind == QUERY_DIAGNOSE)
        query_add_finding(&errand->query, DLOCK_FINDING_PROBLEM, NULL, "%s", failure->message);
    else
        request_answer(&errand->inquiry->request, failure);
}

static void on_finished(struct query *query, const dlock_error *failure);

static void send_errand(struct errand *errand, enum query_kind kind)
{
    struct inquiry *inquiry = errand->inquiry;
    struct backend *backend = errand->route->backend;
    if (kind == QUERY_REVOKE)
        backend_log(backend, DLOCK_LOG_WARNING, "'%s' is being %s", inquiry->name, inquiry->text);
    errand->finished = false;
    errand->query = (struct query){
        .kind = kind,
        .name = inquiry->name,
        .cursor = kind == QUERY_LIST ? inquiry->text : "",
        .number = inquiry->token >> TURN_BITS,
        .reason = inquiry->text,
        .report = inquiry->report,
        .finish = on_finished,
    };
    query_start(&errand->query, backend);
}

/* Servers revoke an entry by its number, whoever's turn it is, so a break by token looks first. The
 * turn that they show may lag, and so only a later one proves that the hold is over. */
static bool handed_on(const struct inquiry *inquiry)
{
    const dlock_party *holder = inquiry->report->view.locks->holders;
    return holder && holder->token >> TURN_BITS == inquiry->token >> TURN_BITS &&
           holder->token > inquiry->token;
}

static void on_finished(struct query *query, const dlock_error *failure)
{
    struct errand *errand = container_of(query, struct errand, query);
    struct inquiry *inquiry = errand->inquiry;
    dlock_error error;
    errand->finished = true;
    errand->route->stats.breaks += query->broken;
    if (query_complete(query, failure, &error))
        fail(errand, &error);
    if (inquiry->token && query->kind == QUERY_INSPECT && inquiry->request.session &&
        !handed_on(inquiry)) {
        send_errand(errand, QUERY_REVOKE);
        return;
    }
    if (--inquiry->unfinished > 0)
        return;
    answer(inquiry);
    free_inquiry(inquiry);
}

static void on_overdue(struct timer *timer)
{
    struct inquiry *inquiry = container_of(timer, struct inquiry, timer);
    for (size_t i = 0; i < inquiry->errand_count; i++) {
        dlock_error failure;
        if (inquiry->errands[i].finished)
            continue;
        route_silence(inquiry->errands[i].route, NULL, &failure);
        fail(&inquiry->errands[i], &failure);
    }
    answer(inquiry);
}

static int check(const struct session *session, const struct question *question, dlock_error *error)
{
    bool revokes = question->kind == QUERY_REVOKE;
    if (revokes && !session->peer.may_break)
        return error_set(error, DLOCK_DENIED,
                         "only root and the agent's own user may break a lock: use sudo");
    if (revokes && question->token && question->token >> TURN_BITS == 0)
        return error_set(error, DLOCK_INVALID, "that is no token: copy one from `dlock status`");
    int code = revokes || question->kind == QUERY_INSPECT
                   ? name_check(question->name, error)
                   : text_check(question->name, NAME_SIZE_MAX, "prefix", error);
    return code ? code
                : text_check(question->text, NOTE_SIZE_MAX, revokes ? "reason" : "cursor", error);
}

static void record_break(struct inquiry *inquiry, const struct question *question)
{
    const struct session *session = inquiry->request.session;
    const struct caller *caller = session->caller;
    inquiry->token = question->token;
    struct span reason = question->text.size ? question->text : span_of("no reason given");
    (void)snprintf(inquiry->text, sizeof inquiry->text, "broken by uid %u (%s, pid %s on %s): %.*s",
                   (unsigned)session->peer.uid, caller->command, caller->pid, caller->host,
                   (int)reason.size, reason.bytes);
}

int inquiry_start(struct session *session, uint64_t id, const struct question *question,
                  dlock_error *error)
{
    struct route *const *routes = NULL;
    size_t count = 0;
    int code = check(session, question, error);
    if (code || (code = engine_routes(&routes, &count, session->engine, question->backend, error)))
        return code;
    if (question->kind != QUERY_DIAGNOSE)
        count = 1;
    struct engine *engine = session->engine;
    if (engine->inquiries >= engine->limits.requests / INQUIRY_WEIGHT)
        return error_set(error, DLOCK_LIMIT,
                         "the agent has its limit of %zu unanswered questions: ask less often, or "
                         "raise its --max-requests",
                         engine->inquiries);

    struct inquiry *inquiry = calloc(1, sizeof *inquiry + count * sizeof(struct errand));
    if (!inquiry)
        return error_no_memory(error);
    inquiry->engine = engine;
    engine->inquiries++;
    inquiry->request = (struct request){.end = on_request_end, .weight = INQUIRY_WEIGHT};
    inquiry->report = report_new();
    code = inquiry->report ? request_join(&inquiry->request, session, id, error)
                           : error_no_memory(error);
    if (code) {
        free_inquiry(inquiry);
        return code;
    }
    text_copy_valid(inquiry->name, sizeof inquiry->name, question->name);
    text_copy_valid(inquiry->text, sizeof inquiry->text, question->text);
    if (question->kind == QUERY_REVOKE)
        record_break(inquiry, question);
    struct agenda *agenda = &engine->world->agenda;
    timer_start(agenda, &inquiry->timer, agenda->now + PATIENCE, on_overdue);
    inquiry->errand_count = inquiry->unfinished = count;
    for (size_t i = 0; i < count; i++) {
        inquiry->errands[i] = (struct errand){.inquiry = inquiry, .route = routes[i]};
        send_errand(&inquiry->errands[i], inquiry->token ? QUERY_INSPECT : question->kind);
    }
    return DLOCK_OK;
}
