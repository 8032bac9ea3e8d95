/* Each key has an expiry of its own, so the lease stands for the earliest of them: a renewal counts
 * once a majority has answered and every held key has been renewed since it began. */
#include "backends/redis_keys/keys.h"

static void send_renewal(struct key_place *place)
{
    for (size_t i = 0; place->phase == PHASE_HELD && i < place->keys->voter_count; i++)
        ballot_send(&place->ballots[i]);
}

static bool majority_heard(const struct keys *keys)
{
    size_t heard = 0;
    for (size_t i = 0; i < keys->voter_count; i++)
        heard += keys->voters[i].heard_at >= keys->renewing_from;
    return heard >= keys->majority;
}

/* Keys on a failed part of a Cluster, or short of a majority, must not cost the others theirs.
 * Their holders need time to hear of the extension, so this comes well before the deadline. */
static void on_last_call(struct timer *timer)
{
    struct keys *keys = container_of(timer, struct keys, last_call);
    while (majority_heard(keys) && !list_empty(&keys->unrenewed))
        key_place_lose(container_of(keys->unrenewed.next, struct key_place, link),
                       "its key could not be renewed in time");
}

void renewal_start(struct keys *keys)
{
    keys->renewal_due = keys->renewing_from != 0;
    if (!keys->renewing_from) {
        keys->renewing_from = keys_now(keys);
        list_splice(&keys->unrenewed, &keys->renewed);
        if (keys->lease.deadline)
            timer_start(keys_agenda(keys), &keys->last_call,
                        keys->lease.deadline - backend_margin(&keys->backend) / 2, on_last_call);
    }
    list_each(node, &keys->unrenewed) {
        struct key_place *place = container_of(node, struct key_place, link);
        for (size_t i = 0; !keys->renewal_due && i < keys->voter_count; i++)
            place->ballots[i].was_missing = false;
        send_renewal(place);
    }
    for (size_t i = 0; i < keys->voter_count; i++)
        voter_ping(&keys->voters[i]);
}

static void check(struct task *task)
{
    struct keys *keys = container_of(task, struct keys, renewal_check);
    if (!keys->renewing_from || !list_empty(&keys->unrenewed) || !majority_heard(keys))
        return;
    keys->confirmed_from = keys->renewing_from;
    renewal_stop(keys);
    lease_confirm(&keys->lease, keys_valid_until(keys, keys->confirmed_from));
    if (keys->renewal_due)
        renewal_start(keys);
}

void renewal_check_soon(struct keys *keys)
{
    if (keys->renewing_from)
        task_defer(keys_agenda(keys), &keys->renewal_check, check);
}

void renewal_note(struct key_place *place)
{
    struct keys *keys = place->keys;
    bool joins = !list_linked(&place->link);
    bool renewed = place->fresh_at >= keys->renewing_from;
    list_remove(&place->link);
    list_append(renewed ? &keys->renewed : &keys->unrenewed, &place->link);
    if (renewed)
        renewal_check_soon(keys);
    else if (joins)
        send_renewal(place);
}

void renewal_stop(struct keys *keys)
{
    keys->renewing_from = 0;
    task_cancel(&keys->renewal_check);
    timer_stop(keys_agenda(keys), &keys->last_call);
}
