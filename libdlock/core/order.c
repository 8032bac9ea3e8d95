#include "core/order.h"

#include "core/bounds.h"

#include <inttypes.h>

int text_check(struct span text, size_t size_max, const char *what, dlock_error *error)
{
    if (text.size > size_max)
        return error_set(error, DLOCK_INVALID, "the %s has %zu bytes: shorten it to at most %zu",
                         what, text.size, size_max);
    if (!text_valid(text))
        return error_set(error, DLOCK_INVALID,
                         "the %s is not UTF-8, or has a NUL: encode such bytes, say as hex", what);
    return DLOCK_OK;
}

int name_check(struct span name, dlock_error *error)
{
    if (name.size == 0)
        return error_set(error, DLOCK_INVALID, "the lock's name is empty: give 1 to %d bytes",
                         NAME_SIZE_MAX);
    return text_check(name, NAME_SIZE_MAX, "lock's name", error);
}

int wait_check(int64_t wait_ms, dlock_error *error)
{
    if (wait_ms < DLOCK_WAIT_FOREVER || wait_ms > (int64_t)DURATION_MS_MAX)
        return error_set(error, DLOCK_INVALID,
                         "a wait of %" PRId64 " ms is out of range: give 0 to ten years, or none",
                         wait_ms);
    return DLOCK_OK;
}

int order_check(const struct order *order, dlock_error *error)
{
    if (order->name_count == 0)
        return error_set(error, DLOCK_INVALID, "no lock was named: give at least one name");
    if (order->name_count > HOLD_NAMES_MAX)
        return error_set(error, DLOCK_LIMIT, "%zu names are too many for one hold: give at most %d",
                         order->name_count, HOLD_NAMES_MAX);
    for (size_t i = 0; i < order->name_count; i++)
        if (name_check(order->names[i], error))
            return DLOCK_INVALID;
    if (order->permits > PERMITS_MAX)
        return error_set(error, DLOCK_INVALID, "%u permits are too many: give at most %d",
                         order->permits, PERMITS_MAX);
    if (later(order->min_hold_ms, order->max_hold_ms) > DURATION_MS_MAX)
        return error_set(error, DLOCK_INVALID, "min_hold and max_hold can be at most ten years");
    int code = wait_check(order->wait_ms, error);
    return code ? code : text_check(order->note, NOTE_SIZE_MAX, "note", error);
}

struct terms order_terms(const struct order *order)
{
    return (struct terms){
        .min_hold_ms = order->min_hold_ms,
        .permits = order->permits,
        .shared = order->shared || order->permits > 0,
        .fair = order->fair,
        .has_note = order->note.size > 0,
        .try_only = order->wait_ms == 0,
    };
}

uint64_t wait_end(int64_t wait_ms, uint64_t now, bool reached)
{
    if (wait_ms > 0)
        return now + (uint64_t)wait_ms * MILLISECOND;
    return wait_ms == 0 || !reached ? now + PATIENCE : NEVER;
}
