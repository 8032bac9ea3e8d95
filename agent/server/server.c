/* The agent's life. Stopping never frees a live holder's lock: clients are dropped, so their holds
 * stay on the servers for the next agent to claim. */
#include "server/server.h"

#include "server/connection.h"
#include "server/listener.h"
#include "server/lock_file.h"
#include "server/log.h"
#include "server/metrics.h"

#include <nng/supplemental/util/platform.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { SPARE_DESCRIPTORS = 256, STOP_CHECK_NS = 10 * 1000 * 1000 };

struct server {
    struct server_settings settings;
    sigset_t stop_signals;
    struct lock_file lock_file;
    dlock_service *service;
};

/* systemd's readiness protocol. Linking libsystemd for it would slow every command's start. */
static void notify_supervisor(const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = path ? strlen(path) : 0;
    if (length == 0 || length >= sizeof address.sun_path)
        return;
    memcpy(address.sun_path, path, length + 1);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    sendto(fd, state, strlen(state), 0, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
    close(fd);
}

/* Clients must leave some descriptors, or a back end could not reconnect and would lose its holds.
 */
static uint32_t make_room_for_clients(uint32_t wanted)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    if (setrlimit(RLIMIT_NOFILE, &files) != 0)
        getrlimit(RLIMIT_NOFILE, &files);
    rlim_t spare = files.rlim_cur / 2 < SPARE_DESCRIPTORS ? files.rlim_cur / 2 : SPARE_DESCRIPTORS;
    if (files.rlim_cur - spare >= wanted)
        return wanted;
    uint32_t room = (uint32_t)(files.rlim_cur - spare);
    log_event(DLOCK_LOG_INFO, "the limit on open files (ulimit -n) leaves room for %u clients",
              room);
    return room;
}

/* Before any thread starts, so that all inherit the mask. */
static void block_stop_signals(sigset_t *signals)
{
    sigemptyset(signals);
    sigaddset(signals, SIGTERM);
    sigaddset(signals, SIGINT);
    struct sigaction hangup;
    sigaction(SIGHUP, NULL, &hangup);
    if (hangup.sa_handler != SIG_IGN)
        sigaddset(signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, signals, NULL);
    signal(SIGPIPE, SIG_IGN);
}

struct summary {
    uint64_t holds; /* With those whose release is not yet confirmed. */
    bool ready;
};

static struct summary summarize(dlock_service *service)
{
    struct summary summary = {.ready = true};
    dlock_stats stats;
    for (size_t i = 0; dlock_service_stats(service, i, &stats); i++) {
        summary.holds += stats.holds + stats.releasing;
        summary.ready = summary.ready && stats.ready;
    }
    return summary;
}

/* When a host or pod shuts down, holders are signalled along with the agent. If they can still
 * release, the rest of the fleet need not wait out a lease. Leases are renewed meanwhile, so this
 * costs a holder nothing when the agent is only being restarted. */
static void wait_for_releases(const struct server *server)
{
    nng_time end_ms = nng_clock() + server->settings.stop_wait_ms;
    while (nng_clock() < end_ms && connections_count().open && summarize(server->service).holds) {
        if (sigtimedwait(&server->stop_signals, NULL, &(struct timespec){0, STOP_CHECK_NS}) > 0)
            return;
    }
}

static void serve_until_stopped(const struct server *server)
{
    log_event(DLOCK_LOG_INFO, "dlock %s is listening on %s", dlock_version(),
              server->settings.socket.path);
    notify_supervisor("READY=1");
    int number;
    sigwait(&server->stop_signals, &number);
    lock_file_record(&server->lock_file, AGENT_STOPPING);
    notify_supervisor("STOPPING=1");
    log_event(DLOCK_LOG_INFO, "stopping on SIG%s", sigabbrev_np(number));
    wait_for_releases(server);
}

static int serve(const struct server *server)
{
    int code = lock_file_record(&server->lock_file, AGENT_SERVING);
    if (code == DLOCK_OK && server->settings.metrics)
        code = metrics_start(&server->settings, server->service);
    if (code == DLOCK_OK) {
        struct listener listener;
        code = listener_open(&listener, &server->settings.socket, server->service);
        if (code == DLOCK_OK)
            serve_until_stopped(server);
        listener_close(&listener);
        connections_drop_all();
    }
    metrics_stop();
    return code;
}

static int run_service(struct server *server)
{
    dlock_service_options options = {.backends = server->settings.backends,
                                     .backend_count = server->settings.backend_count,
                                     .limits = server->settings.limits,
                                     .has_predecessor = server->lock_file.has_predecessor,
                                     .log = log_service_line};
    dlock_error error;
    if (dlock_service_open(&server->service, &options, &error) != 0) {
        log_service_line(NULL, DLOCK_LOG_ERROR, error.message);
        return error.code;
    }
    int code = serve(server);
    /* An agent that stops within its grace period passes its predecessor's holders on. */
    bool inherited = options.has_predecessor && !summarize(server->service).ready;
    bool left = dlock_service_close(server->service);
    lock_file_record(&server->lock_file, left || inherited ? AGENT_LEFT_HOLDS : AGENT_LEFT_NOTHING);
    if (code == DLOCK_OK)
        log_event(DLOCK_LOG_INFO, "stopped%s",
                  left ? "; holds stay until the next agent claims them or their lease ends" : "");
    return code;
}

int server_run(const struct server_settings *settings)
{
    struct server server = {.settings = *settings};
    block_stop_signals(&server.stop_signals);
    if (!log_start()) {
        perror("dlock agent: cannot start a thread");
        return DLOCK_LIMIT;
    }
    server.settings.limits.clients = make_room_for_clients(settings->limits.clients);
    int code = lock_file_take(&server.lock_file, settings->socket.path, settings->start_wait_ms);
    if (code == DLOCK_OK)
        code = run_service(&server);
    log_finish();
    return code;
}
