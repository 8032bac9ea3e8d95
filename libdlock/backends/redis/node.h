/* The insides of a topology. topology.c keeps its connections and routes; poll.c asks the servers
 * for their views and counts votes. */
#ifndef DLOCK_BACKENDS_REDIS_NODE_H
#define DLOCK_BACKENDS_REDIS_NODE_H

#include "backends/redis/topology.h"
#include "backends/redis/view.h"

struct node {
    struct list link;
    struct redis_topology *topology;
    struct redis_conn *conn;
    enum redis_purpose purpose;
    bool seed; /* From the URL, and never retired. */
    bool retired;
    bool tried; /* An attempt to use it has come to an end. */
    enum { UNREPORTED, REPORTED_UP, REPORTED_DOWN } reported;
    int reported_code;
    uint64_t named_at;

    char id[41]; /* A server that is known by two addresses still has one vote. */
    struct view view;
    bool asking;
    uint64_t asked_round, view_round;
    const struct owner *vote; /* During a count. */
};

/* Good while its generation is the topology's. */
struct route {
    struct node *primary, *importer;
    uint64_t generation;
};

struct redis_topology {
    const struct redis_site *site;
    void (*changed)(void *context);
    void *context;
    enum redis_shape shape;
    struct list nodes, retired;
    struct route *routes; /* One a slot in a Cluster; otherwise one. */
    uint64_t generation;
    bool redirected; /* A route follows a MOVED, not the views. */
    struct redis_subscriber *subscriber;
    struct node *listening_to;
    struct task announcement;

    struct list polls;
    uint64_t round, round_at;
    size_t sentinels_agreed; /* Counted by the last good poll, since one may forget the rest. */
    bool unsettled;          /* Someone has found a route wanting since the last round. */
    unsigned hurried_rounds;
    struct task next_round, count;
    struct timer refresh;
};

static inline struct agenda *topology_agenda(const struct redis_topology *topology)
{
    return &topology->site->backend->world->agenda;
}

#define node_of(item) container_of(item, struct node, link)

/* Finds the node at an address, or adds it. NULL if out of memory. */
struct node *topology_node(struct redis_topology *topology, const struct owner *address,
                           enum redis_purpose purpose);

/* A node has answered: `changed` says whether its view differs from its last. */
void topology_take_view(struct redis_topology *topology, struct node *node, bool changed);

/* Asks a node that has just connected, if it has a view to give. */
void poll_greet(struct node *node);

/* Brings the next round of questions forward. */
void poll_hurry(struct redis_topology *topology);

/* Looks, at the end of the turn, for polls that have succeeded. */
void poll_count_soon(struct redis_topology *topology);

/* Where to send commands: the highest configuration epoch wins, as it does among the servers. */
const struct owner *poll_likeliest(struct redis_topology *topology, unsigned slot);

#endif
