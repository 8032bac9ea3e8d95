/* The public calls that take a lock. */
#include "api/ownership.h"
#include "core/bounds.h"

enum { KNOWN_FLAGS = DLOCK_SHARED | DLOCK_FAIR | DLOCK_REENTRANT | DLOCK_DETACHED };

struct plan {
    struct order order;
    bool reentrant, detached;
    struct span names[HOLD_NAMES_MAX];
};

static int make_plan(struct plan *plan, const char *const *names, size_t count,
                     const dlock_options *given, dlock_error *error)
{
    dlock_options options = DLOCK_OPTIONS_INIT;
    int code = options_copy(&options, sizeof options, given, error);
    if (code)
        return code;
    for (size_t i = 0; names && i < earlier(count, HOLD_NAMES_MAX); i++)
        plan->names[i] = span_of(names[i]);
    plan->order = (struct order){
        .backend = span_of(options.backend).bytes,
        .names = plan->names,
        .name_count = names ? count : 0,
        .wait_ms = options.wait_ms,
        .min_hold_ms = options.min_hold_ms,
        .max_hold_ms = options.max_hold_ms,
        .permits = options.permits,
        .shared = options.flags & DLOCK_SHARED,
        .fair = options.flags & DLOCK_FAIR,
        .note = span_of(options.note),
    };
    plan->reentrant = options.flags & DLOCK_REENTRANT;
    plan->detached = options.flags & DLOCK_DETACHED;
    if (options.flags & ~(uint32_t)KNOWN_FLAGS)
        return error_set(error, DLOCK_UNSUPPORTED,
                         "a flag is newer than this libdlock (" DLOCK_VERSION "): upgrade it");
    code = backend_name_check(options.backend, error);
    return code ? code : order_check(&plan->order, error);
}

static int refuse_detached_reentry(dlock_error *error)
{
    return error_set(error, DLOCK_INVALID,
                     "a detached or asynchronous hold belongs to no thread, so it cannot be "
                     "DLOCK_REENTRANT: drop that flag");
}

static int acquire_and_wait(dlock_hold **made, dlock_client *client, const struct plan *plan,
                            dlock_error *error)
{
    struct possession *owned = NULL;
    dlock_hold *hold = NULL;
    int code = plan->detached
                   ? DLOCK_OK
                   : ownership_check(&owned, client, &plan->order, plan->reentrant, error);
    if (code || owned)
        return code ? code : handle_reenter(made, owned, &plan->order, error);
    code = handle_start(&hold, client, &plan->order, plan->reentrant, error);
    if (!hold)
        return code;

    handle_await(hold, &hold->possession->acquired, NEVER);
    code = outcome_get(&hold->possession->acquired, error);
    if (code == DLOCK_OK && !plan->detached)
        code = ownership_begin(hold->possession, error);
    if (code) {
        handle_release(hold, false);
        handle_drop(hold);
    } else {
        *made = hold;
    }
    return code;
}

static int acquire(dlock_hold **hold, dlock_client *client, const char *const *names, size_t count,
                   const dlock_options *options, bool is_try, dlock_error *error)
{
    struct plan plan;
    *hold = NULL;
    int code = make_plan(&plan, names, count, options, error);
    if (code)
        return code;
    if (plan.detached && plan.reentrant)
        return refuse_detached_reentry(error);
    if (is_try)
        plan.order.wait_ms = 0;
    if ((code = client_enter(client, error)))
        return code;
    code = acquire_and_wait(hold, client, &plan, error);
    client_leave(client);
    return code;
}

int dlock_acquire(dlock_hold **hold, dlock_client *client, const char *name,
                  const dlock_options *options, dlock_error *error)
{
    return acquire(hold, client, &name, 1, options, false, error);
}

int dlock_try_acquire(dlock_hold **hold, dlock_client *client, const char *name,
                      const dlock_options *options, dlock_error *error)
{
    return acquire(hold, client, &name, 1, options, true, error);
}

int dlock_acquire_all(dlock_hold **hold, dlock_client *client, const char *const *names,
                      size_t count, const dlock_options *options, dlock_error *error)
{
    return acquire(hold, client, names, count, options, false, error);
}

int dlock_acquire_async(dlock_hold **hold, dlock_client *client, const char *const *names,
                        size_t count, const dlock_options *options, dlock_hold_fn done,
                        void *context, dlock_error *error)
{
    struct plan plan;
    *hold = NULL;
    int code = make_plan(&plan, names, count, options, error);
    if (code)
        return code;
    if (plan.reentrant)
        return refuse_detached_reentry(error);
    if ((code = client_enter(client, error)))
        return code;
    if (!done || (code = lane_prepare(&client->completions, error)) == DLOCK_OK)
        code = handle_start(hold, client, &plan.order, false, error);
    if (*hold)
        handle_call_back(&(*hold)->on_acquired, done, context);
    client_leave(client);
    return code;
}
