#include "core/stake.h"

#include <stdlib.h>

static struct lease *sole_lease(const struct hold *hold)
{
    struct lease *lease = part_lease(&hold->parts[0]);
    for (size_t i = 1; i < hold->part_count; i++)
        if (part_lease(&hold->parts[i]) != lease)
            return NULL;
    return lease;
}

static uint64_t deadline_of(const struct stake *stake)
{
    if (stake->lease)
        return stake->lease->deadline;
    uint64_t deadline = NEVER;
    for (size_t i = 0; i < stake->spanning->part_count; i++)
        deadline = earlier(deadline, part_lease(&stake->spanning->parts[i])->deadline);
    return deadline;
}

static struct stake *find(const struct session *session, const struct lease *lease)
{
    list_each(node, &session->stakes) {
        struct stake *stake = container_of(node, struct stake, session_link);
        if (stake->lease == lease)
            return stake;
    }
    return NULL;
}

struct stake *stake_join(struct hold *hold)
{
    struct session *session = hold->request.session;
    struct lease *lease = sole_lease(hold);
    struct stake *stake = lease ? find(session, lease) : NULL;
    if (!stake) {
        stake = malloc(sizeof *stake);
        if (!stake)
            return NULL;
        *stake = (struct stake){.session = session, .id = ++session->last_stake_id, .lease = lease};
        if (lease)
            list_append(&session->stakes, &stake->session_link);
        else
            stake->spanning = hold;
        list_append(lease ? &lease->stakes : &hold->route->spanning_stakes, &stake->lease_link);
    }
    stake->holds++;
    stake->told = later(stake->told, deadline_of(stake));
    return stake;
}

void stake_leave(struct stake *stake)
{
    if (--stake->holds > 0)
        return;
    list_remove(&stake->session_link);
    list_remove(&stake->lease_link);
    free(stake);
}

static void extend_each(struct list *stakes)
{
    list_each(node, stakes) {
        struct stake *stake = container_of(node, struct stake, lease_link);
        struct session *session = stake->session;
        uint64_t deadline = deadline_of(stake);
        if (deadline > stake->told) {
            stake->told = deadline;
            session->events->deadline(session, stake->id, session_client_time(session, deadline));
        }
    }
}

void stakes_extend(struct lease *lease)
{
    struct route *route = lease->backend->owner;
    extend_each(&lease->stakes);
    extend_each(&route->spanning_stakes);
}
