#include "server/metrics.h"

#include "server/connection.h"
#include "server/log.h"

#include <inttypes.h>
#include <nng/supplemental/http/http.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum shape { FLAG, GAUGE, SECONDS, COUNTER, HISTOGRAM };

#define STAT(field) offsetof(dlock_stats, field)

static const struct metric {
    const char *name;
    enum shape shape;
    size_t offset;
    const char *help;
} backend_metrics[] = {
    {"ready", FLAG, STAT(ready), "Whether the back end can grant locks."},
    {"holds", GAUGE, STAT(holds), "Locks held through this agent."},
    {"waiters", GAUGE, STAT(waiters), "Callers waiting through this agent."},
    {"oldest_hold_seconds", SECONDS, STAT(oldest_hold_us), "Age of the oldest hold."},
    {"lease_remaining_seconds", SECONDS, STAT(lease_remaining_us),
     "How long holds stay valid without another renewal."},
    {"grants_total", COUNTER, STAT(grants), "Locks granted."},
    {"handoffs_total", COUNTER, STAT(handoffs), "Grants passed on within this host."},
    {"claims_total", COUNTER, STAT(claims), "Holds taken over from an earlier connection."},
    {"losses_total", COUNTER, STAT(losses), "Holds lost."},
    {"breaks_total", COUNTER, STAT(breaks), "Holds broken by an operator."},
    {"busy_total", COUNTER, STAT(busy), "Acquires that ended as BUSY."},
    {"unavailable_total", COUNTER, STAT(unavailable), "Acquires that ended as UNAVAILABLE."},
    {"leases_lost_total", COUNTER, STAT(leases_lost), "Leases that ended before a renewal."},
    {"wait_seconds", HISTOGRAM, STAT(wait), "Time from request to grant."},
    {"hold_seconds", HISTOGRAM, STAT(hold), "Time from grant to release."},
    {"round_trip_seconds", HISTOGRAM, STAT(round_trip), "Time that the server took to answer."},
};

static nng_http_server *server;

/* A scrape may still be running after the HTTP server has been stopped. */
static pthread_mutex_t source_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct source {
    dlock_service *service;
    size_t backend_count;
    uint32_t max_clients;
} source;

static void write_header(FILE *out, const char *name, enum shape shape, const char *help)
{
    const char *type = shape == HISTOGRAM ? "histogram" : shape == COUNTER ? "counter" : "gauge";
    fprintf(out, "# HELP dlock_%s %s\n# TYPE dlock_%s %s\n", name, help, name, type);
}

static void write_histogram(FILE *out, const char *name, const char *backend,
                            const dlock_histogram *histogram)
{
    uint64_t count = 0;
    for (size_t i = 0; i < DLOCK_HISTOGRAM_BUCKETS; i++) {
        char bound[24] = "+Inf";
        if (i + 1 < DLOCK_HISTOGRAM_BUCKETS)
            snprintf(bound, sizeof bound, "%g", (double)dlock_histogram_bound_us(i) / 1e6);
        count += histogram->buckets[i];
        fprintf(out, "dlock_%s_bucket{backend=\"%s\",le=\"%s\"} %" PRIu64 "\n", name, backend,
                bound, count);
    }
    fprintf(out, "dlock_%s_sum{backend=\"%s\"} %.6f\n", name, backend,
            (double)histogram->sum_us / 1e6);
    fprintf(out, "dlock_%s_count{backend=\"%s\"} %" PRIu64 "\n", name, backend, count);
}

/* Back ends' names have no character that a label must escape. */
static void write_sample(FILE *out, const struct metric *metric, const dlock_stats *stats)
{
    const void *field = (const char *)stats + metric->offset;
    if (metric->shape == HISTOGRAM) {
        write_histogram(out, metric->name, stats->backend, field);
        return;
    }
    fprintf(out, "dlock_%s{backend=\"%s\"} ", metric->name, stats->backend);
    if (metric->shape == FLAG)
        fprintf(out, "%d\n", *(const bool *)field);
    else if (metric->shape == SECONDS)
        fprintf(out, "%.6f\n", (double)*(const uint64_t *)field / 1e6);
    else
        fprintf(out, "%" PRIu64 "\n", *(const uint64_t *)field);
}

static bool write_backends(FILE *out)
{
    dlock_stats *stats = calloc(source.backend_count, sizeof *stats);
    if (!stats)
        return false;
    for (size_t i = 0; i < source.backend_count; i++)
        dlock_service_stats(source.service, i, &stats[i]);
    for (size_t m = 0; m < sizeof backend_metrics / sizeof *backend_metrics; m++) {
        const struct metric *metric = &backend_metrics[m];
        write_header(out, metric->name, metric->shape, metric->help);
        for (size_t i = 0; i < source.backend_count; i++)
            write_sample(out, metric, &stats[i]);
    }
    free(stats);
    return true;
}

static void write_single(FILE *out, const char *name, enum shape shape, uint64_t value,
                         const char *help)
{
    write_header(out, name, shape, help);
    fprintf(out, "dlock_%s %" PRIu64 "\n", name, value);
}

static void write_agent(FILE *out)
{
    struct connection_counts clients = connections_count();
    write_single(out, "clients", GAUGE, clients.open, "Clients connected.");
    write_single(out, "max_clients", GAUGE, source.max_clients, "The limit on clients.");
    write_single(out, "clients_refused_total", COUNTER, clients.refused,
                 "Connections refused at a limit.");
    write_single(out, "clients_dropped_total", COUNTER, clients.dropped,
                 "Clients dropped for breaking the protocol or not reading.");
    write_single(out, "log_lines_omitted_total", COUNTER, log_omitted(),
                 "Log lines left out for their rate or a blocked stderr.");
    write_header(out, "build_info", GAUGE, "The agent's version.");
    fprintf(out, "dlock_build_info{version=\"%s\"} 1\n", dlock_version());
}

static int fill(nng_http_res *response)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NNG_ENOMEM;
    pthread_mutex_lock(&source_mutex);
    bool written = source.service && write_backends(out);
    write_agent(out);
    pthread_mutex_unlock(&source_mutex);
    int result = fclose(out) == 0 && written ? 0 : NNG_EINTERNAL;
    if (result == 0)
        result = nng_http_res_set_header(response, "Content-Type", "text/plain; version=0.0.4");
    if (result == 0)
        result = nng_http_res_copy_data(response, text, size);
    free(text);
    return result;
}

static void on_scrape(nng_aio *aio)
{
    nng_http_res *response;
    int result = nng_http_res_alloc(&response);
    if (result == 0) {
        result = fill(response);
        if (result == 0)
            nng_aio_set_output(aio, 0, response);
        else
            nng_http_res_free(response);
    }
    nng_aio_finish(aio, result);
}

static int serve(const nng_url *url)
{
    nng_http_handler *handler;
    int result = nng_http_server_hold(&server, url);
    if (result == 0)
        result = nng_http_handler_alloc(&handler, "/metrics", on_scrape);
    if (result != 0)
        return result;
    nng_http_handler_collect_body(handler, true, 0);
    result = nng_http_server_add_handler(server, handler);
    if (result == 0)
        return nng_http_server_start(server);
    nng_http_handler_free(handler);
    return result;
}

int metrics_start(const struct server_settings *settings, dlock_service *service)
{
    source = (struct source){service, settings->backend_count, settings->limits.clients};
    char text[512];
    snprintf(text, sizeof text, "http://%s", settings->metrics);
    nng_url *url;
    int result = nng_url_parse(&url, text);
    if (result == 0) {
        result = serve(url);
        nng_url_free(url);
    }
    if (result != 0)
        return log_failure(DLOCK_UNAVAILABLE,
                           "cannot serve metrics on %s: %s; give --metrics an address of this "
                           "host and a free port",
                           settings->metrics, nng_strerror(result));
    log_event(DLOCK_LOG_INFO, "serving metrics at %s/metrics", text);
    return DLOCK_OK;
}

void metrics_stop(void)
{
    pthread_mutex_lock(&source_mutex);
    source.service = NULL;
    pthread_mutex_unlock(&source_mutex);
    if (server)
        nng_http_server_release(server);
    server = NULL;
}
