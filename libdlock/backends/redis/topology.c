#include "backends/redis/node.h"

#include "core/query.h"

#include <stdlib.h>
#include <string.h>

static struct backend *backend_of(const struct redis_topology *topology)
{
    return topology->site->backend;
}

/* Routes */

static struct route *route_of(struct redis_topology *topology, unsigned slot)
{
    if (topology->shape != REDIS_CLUSTER)
        slot = 0;
    struct route *route = &topology->routes[slot];
    if (route->generation == topology->generation)
        return route;
    *route = (struct route){.generation = topology->generation};
    const struct owner *owner = poll_likeliest(topology, slot);
    if (topology->shape == REDIS_SINGLE)
        route->primary = node_of(topology->nodes.next);
    else if (owner)
        route->primary = topology_node(topology, owner, REDIS_FOR_DATA);
    return route;
}

static struct node *node_to_listen_to(struct redis_topology *topology)
{
    if (topology->shape != REDIS_CLUSTER)
        return route_of(topology, 0)->primary;
    if (topology->listening_to && redis_conn_ready(topology->listening_to->conn))
        return topology->listening_to;
    list_each(item, &topology->nodes)
        if (redis_conn_ready(node_of(item)->conn))
            return node_of(item);
    return NULL;
}

static void announce(struct task *task)
{
    struct redis_topology *topology = container_of(task, struct redis_topology, announcement);
    if (topology->shape != REDIS_UNKNOWN) {
        struct node *node = node_to_listen_to(topology);
        if (node && node != topology->listening_to && topology->shape == REDIS_SENTINEL)
            backend_log(backend_of(topology), DLOCK_LOG_INFO,
                        "the sentinels name %s as the primary", redis_conn_name(node->conn));
        topology->listening_to = node;
        if (node && redis_conn_ready(node->conn))
            redis_subscriber_aim(topology->subscriber, redis_conn_endpoint(node->conn));
    }
    topology->changed(topology->context);
}

static void announce_soon(struct redis_topology *topology)
{
    task_defer(topology_agenda(topology), &topology->announcement, announce);
}

static void reroute(struct redis_topology *topology)
{
    topology->generation++;
    topology->redirected = false;
    announce_soon(topology);
}

/* Nodes */

static void node_free(struct node *node)
{
    list_remove(&node->link);
    redis_conn_close(node->conn);
    view_free(&node->view);
    free(node);
}

static void report_up(struct node *node)
{
    const struct redis_hello *hello = redis_conn_hello(node->conn);
    node->tried = true;
    if (node->reported == REPORTED_UP)
        return;
    node->reported = REPORTED_UP;
    backend_log(backend_of(node->topology), DLOCK_LOG_INFO, "connected to %s %s at %s",
                hello->sentinel ? "sentinel" : "Redis", hello->version,
                redis_conn_name(node->conn));
    reroute(node->topology);
}

static enum redis_shape shape_of(const struct node *node)
{
    if (node->topology->site->address->scheme == SCHEME_SENTINEL)
        return REDIS_SENTINEL;
    return redis_conn_hello(node->conn)->cluster ? REDIS_CLUSTER : REDIS_SINGLE;
}

/* Whether the server is what the URL says. */
static int check_role(const struct node *node, dlock_error *error)
{
    const struct redis_topology *topology = node->topology;
    const struct redis_hello *hello = redis_conn_hello(node->conn);
    const char *name = redis_conn_name(node->conn);
    bool known = topology->shape != REDIS_UNKNOWN;
    if (node->purpose == REDIS_FOR_VOTES && !hello->sentinel && hello->product[0])
        return error_set(error, DLOCK_INVALID,
                         "%s is a Redis server, not a sentinel: list the sentinels' addresses "
                         "(often port 26379), or use redis://",
                         name);
    if (node->purpose == REDIS_FOR_DATA && hello->sentinel)
        return error_set(error, DLOCK_INVALID,
                         "%s is a sentinel: use redis+sentinel://%s/NAME, with the primary's name",
                         name, name);
    if (known && shape_of(node) != topology->shape)
        return error_set(error, DLOCK_INVALID,
                         "Redis at %s is %s a Cluster, unlike the server that answered first: "
                         "correct the URL and start again",
                         name, hello->cluster ? "part of" : "not part of");
    if (shape_of(node) != REDIS_SINGLE)
        return DLOCK_OK;
    if (topology->site->address->host_count > 1)
        return error_set(error, DLOCK_INVALID,
                         "the URL lists several servers, but %s is not part of a Cluster: give one "
                         "address, or use redis+sentinel:// or redlock://",
                         name);
    if (hello->replica) /* Once it has worked, this is a failover that the name will follow. */
        return error_set(error, known ? DLOCK_UNAVAILABLE : DLOCK_INVALID,
                         "Redis at %s is a replica: give the primary's address", name);
    return DLOCK_OK;
}

static void on_ready(void *context)
{
    struct node *node = context;
    struct redis_topology *topology = node->topology;
    dlock_error cause;
    int code = check_role(node, &cause);
    if (code == DLOCK_OK && !topology->routes) {
        size_t count = shape_of(node) == REDIS_CLUSTER ? REDIS_SLOTS : 1;
        topology->routes = calloc(count, sizeof *topology->routes);
        code = topology->routes ? DLOCK_OK : error_no_memory(&cause);
    }
    if (code) {
        redis_conn_fail(node->conn, &cause);
        return;
    }
    topology->shape = shape_of(node);
    if (node->purpose == REDIS_FOR_DATA && topology->shape != REDIS_CLUSTER)
        report_up(node); /* The others are of use only once they give a view. */
    poll_greet(node);
    poll_count_soon(topology);
    announce_soon(topology);
}

static void on_down(void *context, const dlock_error *cause)
{
    struct node *node = context;
    struct redis_topology *topology = node->topology;
    if (node->retired) {
        node_free(node);
        return;
    }
    if (node->reported == REPORTED_DOWN && node->reported_code == cause->code) {
        announce_soon(topology);
        return;
    }
    node->tried = true;
    node->reported = REPORTED_DOWN;
    node->reported_code = cause->code;
    backend_log(backend_of(topology),
                cause->code == DLOCK_UNAVAILABLE ? DLOCK_LOG_WARNING : DLOCK_LOG_ERROR, "%s",
                cause->message);
    reroute(topology);
}

static struct node *node_add(struct redis_topology *topology, const struct io_endpoint *endpoint,
                             enum redis_purpose purpose)
{
    static const struct redis_conn_handler handler = {.ready = on_ready, .down = on_down};
    struct node *node = calloc(1, sizeof *node);
    if (!node)
        return NULL;
    node->topology = topology;
    node->purpose = purpose;
    node->named_at = topology_agenda(topology)->now;
    node->conn = redis_conn_open(topology->site, endpoint, purpose, &handler, node);
    if (!node->conn) {
        free(node);
        return NULL;
    }
    list_append(&topology->nodes, &node->link);
    return node;
}

struct node *topology_node(struct redis_topology *topology, const struct owner *address,
                           enum redis_purpose purpose)
{
    list_each(item, &topology->nodes) {
        struct node *node = node_of(item);
        const struct io_endpoint *endpoint = redis_conn_endpoint(node->conn);
        if (endpoint->port == address->port && node->purpose == purpose &&
            strcmp(endpoint->host, address->host) == 0) {
            node->named_at = topology_agenda(topology)->now;
            return node;
        }
    }
    struct io_endpoint endpoint = {address->host, address->port,
                                   topology->site->address->hosts[0].tls};
    return node_add(topology, &endpoint, purpose);
}

/* It is freed once its commands in flight have been told. */
static void retire(struct node *node)
{
    struct redis_topology *topology = node->topology;
    dlock_error cause;
    error_set(&cause, DLOCK_UNAVAILABLE, "%s is no longer in use", redis_conn_name(node->conn));
    node->retired = true;
    list_remove(&node->link);
    list_append(&topology->retired, &node->link);
    redis_conn_fail(node->conn, &cause);
    if (topology->listening_to == node)
        topology->listening_to = NULL;
    reroute(topology);
}

void topology_take_view(struct redis_topology *topology, struct node *node, bool changed)
{
    report_up(node);
    const struct owner *owner;
    for (size_t i = 0; (owner = view_owner_at(&node->view, i)); i++)
        topology_node(topology, owner, REDIS_FOR_DATA);
    if (changed || topology->redirected)
        reroute(topology);

    /* After an outage every node is overdue, and the sentinels' list of each other comes later. */
    uint64_t now = topology_agenda(topology)->now;
    list_each_safe(item, &topology->nodes) {
        struct node *other = node_of(item);
        bool unnamed = now > other->named_at + 2 * backend_of(topology)->lease_us;
        bool in_use = other->purpose == REDIS_FOR_VOTES && redis_conn_ready(other->conn);
        if (unnamed && !in_use && !other->seed && other != node)
            retire(other);
    }
}

/* Why no server gives its view. */
static int topology_trouble(const struct redis_topology *topology, dlock_error *why)
{
    const dlock_error *trouble = NULL;
    list_each(item, &topology->nodes) {
        const struct node *node = node_of(item);
        if (node->reported == REPORTED_UP)
            return error_set(why, DLOCK_UNAVAILABLE,
                             "no node of the Cluster at %s serves the slot: assign all slots",
                             redis_conn_name(node->conn));
        /* One server's refusal is not the answer while another may yet accept. */
        if (!node->tried)
            return error_set(why, DLOCK_UNAVAILABLE, "%s has not answered yet",
                             redis_conn_name(node->conn));
        if (!trouble || trouble->code == DLOCK_UNAVAILABLE)
            trouble = redis_conn_trouble(node->conn);
    }
    return trouble ? error_copy(why, trouble) : error_no_memory(why);
}

/* The interface */

struct redis_topology *redis_topology_open(const struct redis_site *site,
                                           void (*changed)(void *context), void *context)
{
    struct redis_topology *topology = malloc(sizeof *topology);
    if (!topology)
        return NULL;
    *topology = (struct redis_topology){.site = site,
                                        .changed = changed,
                                        .context = context,
                                        .generation = 1,
                                        .subscriber = redis_subscriber_open(site)};
    list_init(&topology->nodes);
    list_init(&topology->retired);
    list_init(&topology->polls);
    const struct address *address = site->address;
    bool whole = topology->subscriber != NULL;
    for (size_t i = 0; whole && i < address->host_count; i++) {
        struct node *node =
            node_add(topology, &address->hosts[i],
                     address->scheme == SCHEME_SENTINEL ? REDIS_FOR_VOTES : REDIS_FOR_DATA);
        whole = node != NULL;
        if (node)
            node->seed = true;
    }
    if (whole)
        return topology;
    redis_topology_close(topology);
    return NULL;
}

void redis_topology_close(struct redis_topology *topology)
{
    if (!topology)
        return;
    list_splice(&topology->nodes, &topology->retired);
    for (struct list *item; (item = list_pop(&topology->nodes));)
        node_free(node_of(item));
    while (list_pop(&topology->polls))
        continue;
    redis_subscriber_close(topology->subscriber);
    task_cancel(&topology->announcement);
    task_cancel(&topology->next_round);
    task_cancel(&topology->count);
    timer_stop(topology_agenda(topology), &topology->refresh);
    free(topology->routes);
    free(topology);
}

enum redis_shape redis_topology_shape(const struct redis_topology *topology)
{
    return topology->shape;
}

struct redis_subscriber *redis_topology_subscriber(struct redis_topology *topology)
{
    return topology->subscriber;
}

struct redis_conn *redis_primary(struct redis_topology *topology, unsigned slot, dlock_error *why)
{
    struct node *node = topology->routes ? route_of(topology, slot)->primary : NULL;
    if (node && redis_conn_ready(node->conn))
        return node->conn;
    if (node)
        error_copy(why, redis_conn_trouble(node->conn));
    else
        topology_trouble(topology, why);
    poll_hurry(topology);
    return NULL;
}

struct redis_conn *redis_importer(struct redis_topology *topology, unsigned slot)
{
    struct node *node = topology->routes ? route_of(topology, slot)->importer : NULL;
    if (!node || !redis_conn_ready(node->conn))
        return NULL;
    redis_send_words(node->conn, (const char *[]){"ASKING", NULL}, NULL, NULL);
    return node->conn;
}

static enum redis_detour follow_redirect(struct redis_topology *topology, struct redis_conn *from,
                                         unsigned slot, const redisReply *reply)
{
    struct span text = redis_span(reply);
    bool moved = span_is(span_cut(&text, ' '), "MOVED");
    span_cut(&text, ' ');
    struct owner target;
    struct node *node = owner_read_address(&target, text, redis_conn_endpoint(from)->host)
                            ? topology_node(topology, &target, REDIS_FOR_DATA)
                            : NULL;
    if (!node)
        return REDIS_LATER;
    struct route *route = route_of(topology, slot);
    if (!moved) {
        route->importer = node;
        return REDIS_ASK;
    }
    route->primary = node;
    route->importer = NULL;
    topology->redirected = true;
    poll_hurry(topology);
    return REDIS_MOVED;
}

enum redis_detour redis_detour(struct redis_topology *topology, struct redis_conn *from,
                               unsigned slot, const redisReply *reply)
{
    static const char *const passing[] = {"TRYAGAIN", "CLUSTERDOWN", "LOADING",    "BUSY",
                                          "READONLY", "MASTERDOWN",  "NOREPLICAS", "MISCONF"};
    if (topology->shape == REDIS_CLUSTER &&
        (redis_error_is(reply, "MOVED") || redis_error_is(reply, "ASK")))
        return follow_redirect(topology, from, slot, reply);

    /* Before Redis 7, a script's error has a prefix. */
    bool demoted = redis_failed(reply) && strstr(redis_text(reply), "READONLY ");
    if (demoted && topology->shape == REDIS_SINGLE) {
        dlock_error cause;
        redis_explain(reply, redis_conn_name(from), &cause);
        redis_conn_fail(from, &cause); /* The address may lead to the new primary by now. */
    }
    for (size_t i = 0; i < sizeof passing / sizeof passing[0]; i++) {
        if (demoted || redis_error_is(reply, passing[i])) {
            poll_hurry(topology);
            return REDIS_LATER;
        }
    }
    return REDIS_NO_DETOUR;
}

void redis_topology_diagnose(struct redis_topology *topology, struct query *query)
{
    size_t voters = 0;
    list_each(item, &topology->nodes) {
        const struct node *node = node_of(item);
        voters = later(voters, node->view.voters);
        if (!redis_conn_ready(node->conn))
            query_add_finding(query,
                              topology->shape == REDIS_SENTINEL || topology->shape == REDIS_CLUSTER
                                  ? DLOCK_FINDING_WARNING
                                  : DLOCK_FINDING_PROBLEM,
                              NULL, "%s", redis_conn_trouble(node->conn)->message);
    }
    if (voters == 0)
        return;
    const char *remedy = voters < 3 ? "run at least three, so that one may fail" : NULL;
    query_add_finding(query, remedy ? DLOCK_FINDING_WARNING : DLOCK_FINDING_OK, remedy,
                      topology->shape == REDIS_SENTINEL ? "Sentinel, with %zu sentinels"
                                                        : "a Cluster of %zu primaries",
                      voters);
}
