/* The public calls that follow a lock's holders. */
#include "api/asking.h"
#include "api/wire_report.h"
#include "core/order.h"

#include <stdlib.h>
#include <string.h>

struct dlock_watch {
    struct asking asking;
    Dlock__V1__Watch body;
    dlock_report *given; /* A copy of what the caller last got. */
    dlock_report *latest;
    char text[];
};

static bool see_change(struct asking *asking, const Dlock__V1__Reply *reply)
{
    dlock_watch *watch = container_of(asking, dlock_watch, asking);
    dlock_report_free(asking->report);
    dlock_report_free(watch->latest);
    asking->report = report_of_reply(reply);
    watch->latest = report_of_reply(reply);
    return asking->report && watch->latest;
}

static void free_watch(dlock_watch *watch)
{
    dlock_report_free(watch->asking.report);
    dlock_report_free(watch->given);
    dlock_report_free(watch->latest);
    free(watch);
}

int dlock_watch_open(dlock_watch **opened, dlock_client *client, const char *backend,
                     const char *name, dlock_error *error)
{
    *opened = NULL;
    if (name_check(span_of(name), error) || backend_name_check(backend, error))
        return DLOCK_INVALID;
    dlock_watch *watch = calloc(1, sizeof *watch + strlen(or_empty(backend)) + strlen(name) + 2);
    if (!watch)
        return error_no_memory(error);
    char *name_copy = stpcpy(watch->text, or_empty(backend)) + 1;
    stpcpy(name_copy, name);
    dlock__v1__watch__init(&watch->body);
    watch->body.backend = watch->text;
    watch->body.name = field_of_span(span_of(name_copy));
    watch->asking.kind = DLOCK__V1__REQUEST__BODY_WATCH;
    watch->asking.body = &watch->body;
    watch->asking.take_answer = see_change;

    int code = client_enter(client, error);
    if (code == DLOCK_OK) {
        code = asking_ask(&watch->asking, client, error);
        client->references += code == DLOCK_OK;
        client_leave(client);
    }
    if (code)
        free_watch(watch);
    else
        *opened = watch;
    return code;
}

static bool has_news(const dlock_watch *watch)
{
    return watch->latest && !(watch->given && report_same_holders(watch->given, watch->latest));
}

int dlock_watch_next(dlock_report **report, dlock_watch *watch, int64_t wait_ms, dlock_error *error)
{
    *report = NULL;
    int code = client_enter(watch ? watch->asking.client : NULL, error);
    if (!watch || code)
        return code;
    struct asking *asking = &watch->asking;
    dlock_client *client = asking->client;
    uint64_t until = client_time_after(client, wait_ms);
    while (!asking->failure.code && !has_news(watch) && io_world(client->io)->agenda.now < until)
        io_sleep(client->io, &asking->sleepers, until);

    if (asking->failure.code) {
        code = error_copy(error, &asking->failure);
    } else if (has_news(watch)) {
        dlock_report_free(watch->given);
        watch->given = watch->latest;
        *report = asking->report;
        asking->report = watch->latest = NULL;
    } else {
        code = error_set(error, DLOCK_BUSY, "the lock's holders did not change during the wait");
    }
    client_leave(client);
    return code;
}

void dlock_watch_free(dlock_watch *watch)
{
    if (!watch || client_enter(watch->asking.client, NULL))
        return;
    dlock_client *client = watch->asking.client;
    call_cancel(&watch->asking.call);
    call_end(&watch->asking.call);
    free_watch(watch);
    client->references--;
    client_leave(client);
}
