/* dlock agent: turns flags and their variables into the server's settings. */
#include "cli/command.h"
#include "cli/output.h"
#include "server/server.h"

#include <ctype.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "-_."
#define DEFAULT_NAME "default"

enum { BACKENDS_MAX = 64, DEFAULT_STOP_WAIT_MS = 2000 };

/* An agent that was killed or signalled a moment ago still has the socket, and has not said so. */
enum { DEFAULT_START_WAIT_MS = 1000 };

enum {
    FLAG_BACKEND = FLAG_LONG_ONLY,
    FLAG_SOCKET,
    FLAG_SOCKET_MODE,
    FLAG_SOCKET_GROUP,
    FLAG_METRICS,
    FLAG_MAX_CLIENTS,
    FLAG_MAX_REQUESTS,
    FLAG_MAX_CLIENT_REQUESTS,
    FLAG_START_WAIT,
    FLAG_STOP_WAIT
};

static const struct flag flags[] = {
    {"backend", FLAG_BACKEND, "[NAME=]URL", "a server to lock on; repeat it for several"},
    {"socket", FLAG_SOCKET, "PATH", "where to listen (" DLOCK_DEFAULT_SOCKET ")"},
    {"socket-mode", FLAG_SOCKET_MODE, "MODE", "who may connect, in octal (0660)"},
    {"socket-group", FLAG_SOCKET_GROUP, "GROUP", "the socket's group (the agent's own)"},
    {"metrics", FLAG_METRICS, "HOST:PORT", "serve Prometheus metrics at /metrics (off)"},
    {"max-clients", FLAG_MAX_CLIENTS, "N", "connections at once (20000)"},
    {"max-requests", FLAG_MAX_REQUESTS, "N", "holds, waiters and watches in all (1000000)"},
    {"max-client-requests", FLAG_MAX_CLIENT_REQUESTS, "N", "the same for one client (250000)"},
    {"start-wait", FLAG_START_WAIT, "DURATION", "time for another agent to leave the socket (1s)"},
    {"stop-wait", FLAG_STOP_WAIT, "DURATION", "when stopping, time for holders to release (2s)"},
    {0}};

struct configuration {
    struct server_settings settings;
    dlock_service_backend backends[BACKENDS_MAX];
    char *backend_texts[BACKENDS_MAX];
};

static char *trim(char *text)
{
    text += strspn(text, WHITESPACE);
    for (char *end = strchr(text, '\0'); end > text && strchr(WHITESPACE, end[-1]);)
        *--end = '\0';
    return text;
}

static bool only(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

/* The service judges the name and the URL. */
static void add_backend(struct configuration *configuration, const struct arguments *arguments)
{
    size_t count = configuration->settings.backend_count;
    if (count == BACKENDS_MAX)
        usage_error(arguments, "an agent takes at most %d back ends", BACKENDS_MAX);
    char *text = configuration->backend_texts[count] = arguments_secret(arguments);
    dlock_service_backend backend = {DEFAULT_NAME, text};
    char *mark = text + strcspn(text, "=:");
    if (*mark == '=') {
        *mark = '\0';
        backend = (dlock_service_backend){trim(text), trim(mark + 1)};
    }
    configuration->backends[configuration->settings.backend_count++] = backend;
}

static const char *read_socket_path(const struct arguments *arguments)
{
    const char *path = arguments->value;
    if (strncasecmp(path, "unix://", strlen("unix://")) == 0)
        path += strlen("unix://");
    size_t size = strlen(path);
    if (size == 0 || path[size - 1] == '/' || strstr(path, "://"))
        usage_error(arguments, "%s takes a file's path, such as " DLOCK_DEFAULT_SOCKET ", not %s",
                    arguments->label, quoted(path));
    if (size > SOCKET_PATH_MAX)
        usage_error(arguments, "%s is %zu bytes long; a socket's path takes at most %d",
                    arguments->label, size, SOCKET_PATH_MAX);
    return path;
}

static mode_t read_mode(const struct arguments *arguments)
{
    unsigned long mode = strtoul(arguments->value, NULL, 8);
    if (!only(arguments->value, "01234567") || mode > 0777 || !(mode & 0200))
        usage_error(arguments,
                    "%s takes an octal mode that lets the owner write, such as 0660, not %s",
                    arguments->label, quoted(arguments->value));
    return (mode_t)mode;
}

static gid_t read_group(const struct arguments *arguments)
{
    if (only(arguments->value, DIGITS))
        return (gid_t)arguments_number(arguments, 0, SOCKET_OWN_GROUP - 1);
    const struct group *group = getgrnam(arguments->value);
    if (!group)
        usage_error(arguments, "%s: there is no group %s; create it, or give its number",
                    arguments->label, quoted(arguments->value));
    return group->gr_gid;
}

static const char *read_metrics_address(const struct arguments *arguments)
{
    const char *address = arguments->value;
    const char *colon = strrchr(address, ':');
    unsigned long port = colon && only(colon + 1, DIGITS) ? strtoul(colon + 1, NULL, 10) : 0;
    const char *host_characters = *address == '[' ? HOST_CHARACTERS "[:]%" : HOST_CHARACTERS;
    if (port < 1 || port > UINT16_MAX || address + strspn(address, host_characters) < colon)
        usage_error(arguments,
                    "%s takes HOST:PORT, such as 127.0.0.1:9464, or :9464 for every address, "
                    "not %s",
                    arguments->label, quoted(address));
    return address;
}

static uint32_t read_limit(const struct arguments *arguments)
{
    return (uint32_t)arguments_number(arguments, 1, INT32_MAX);
}

static void apply(struct configuration *configuration, struct arguments *arguments, int key)
{
    struct server_settings *settings = &configuration->settings;
    arguments->value = trim(arguments->value);
    switch (key) {
    case FLAG_BACKEND:
        add_backend(configuration, arguments);
        break;
    case FLAG_SOCKET:
        settings->socket.path = read_socket_path(arguments);
        break;
    case FLAG_SOCKET_MODE:
        settings->socket.mode = read_mode(arguments);
        break;
    case FLAG_SOCKET_GROUP:
        settings->socket.group = read_group(arguments);
        break;
    case FLAG_METRICS:
        settings->metrics = read_metrics_address(arguments);
        break;
    case FLAG_MAX_CLIENTS:
        settings->limits.clients = read_limit(arguments);
        break;
    case FLAG_MAX_REQUESTS:
        settings->limits.requests = read_limit(arguments);
        break;
    case FLAG_MAX_CLIENT_REQUESTS:
        settings->limits.client_requests = read_limit(arguments);
        break;
    case FLAG_START_WAIT:
        settings->start_wait_ms = arguments_duration_ms(arguments);
        break;
    case FLAG_STOP_WAIT:
        settings->stop_wait_ms = arguments_duration_ms(arguments);
        break;
    default:
        usage_error(arguments, "unexpected argument %s; a server is given as --backend URL",
                    quoted(arguments->value));
    }
}

/* URLs have commas of their own, so back ends are separated by spaces or lines. */
static void add_listed_backends(struct configuration *configuration, struct arguments *arguments,
                                char *list)
{
    bool several = strpbrk(list, WHITESPACE);
    for (char *rest; (arguments->value = strtok_r(list, WHITESPACE, &rest)); list = NULL) {
        /* The word is not shown: it may be the second half of a password. */
        if (several && !strstr(arguments->value, "://"))
            usage_error(arguments,
                        "%s has a word that is not a URL, and spaces separate back ends: put a "
                        "comment on a line of its own, write a password's space as %%20, and put "
                        "none around ',' or '='",
                        arguments->label);
        add_backend(configuration, arguments);
    }
}

/* --socket-mode has DLOCK_SOCKET_MODE, and so on. An empty variable counts as unset. */
static void apply_variable(struct configuration *configuration, struct arguments *arguments,
                           const struct flag *flag)
{
    snprintf(arguments->label, sizeof arguments->label, "DLOCK_%s", flag->name);
    for (char *c = arguments->label; *c; c++)
        *c = *c == '-' ? '_' : (char)toupper(*c);
    char *text = getenv(arguments->label);
    if (!text || !*(arguments->value = trim(text)))
        return;
    if (flag->key == FLAG_BACKEND)
        add_listed_backends(configuration, arguments, arguments->value);
    else
        apply(configuration, arguments, flag->key);
}

static int agent(struct arguments *arguments)
{
    struct configuration configuration = {
        .settings = {.backends = configuration.backends,
                     .socket = {DLOCK_DEFAULT_SOCKET, 0660, SOCKET_OWN_GROUP},
                     .limits = {DLOCK_DEFAULT_MAX_CLIENTS, DLOCK_DEFAULT_MAX_REQUESTS,
                                DLOCK_DEFAULT_MAX_CLIENT_REQUESTS},
                     .start_wait_ms = DEFAULT_START_WAIT_MS,
                     .stop_wait_ms = DEFAULT_STOP_WAIT_MS}};
    bool given[FLAGS_MAX] = {0};
    for (int key; (key = arguments_next(arguments)) != FLAG_END;) {
        apply(&configuration, arguments, key);
        given[key - FLAG_LONG_ONLY] = true;
    }
    for (const struct flag *flag = flags; flag->name; flag++) {
        if (!given[flag->key - FLAG_LONG_ONLY])
            apply_variable(&configuration, arguments, flag);
    }
    if (configuration.settings.backend_count == 0)
        usage_error(arguments,
                    "name a server with --backend or DLOCK_BACKEND, such as "
                    "redis://localhost, zk://localhost, or local:// for this host alone");

    int code = server_run(&configuration.settings);
    for (size_t i = 0; i < configuration.settings.backend_count; i++)
        free(configuration.backend_texts[i]);
    return exit_status_of(code);
}

const struct command agent_command = {
    .name = "agent",
    .summary = "Serve locks to the programs on this host",
    .usage = "--backend [NAME=]URL... [OPTION]...",
    .flags = flags,
    .details = "The first back end is the default. A URL is one of:\n"
               "  redis://[USER:PASSWORD@]HOST[:PORT][/DB]    Redis, or a node of a Cluster\n"
               "  rediss://...                                the same over TLS\n"
               "  redis+sentinel://HOST:PORT,.../NAME         Redis Sentinel\n"
               "  redlock://HOST:PORT,HOST:PORT,HOST:PORT     Redlock\n"
               "  zk://HOST:PORT,...[/ROOT]                   ZooKeeper\n"
               "  local://                                    this agent alone\n"
               "Its options follow, as in ?lease=10s&password_file=/etc/dlock/password.\n\n"
               "Each option has a variable: DLOCK_SOCKET_MODE for --socket-mode, and so on.\n"
               "In DLOCK_BACKEND, separate back ends with spaces.\n\n"
               "SIGTERM or SIGINT stops the agent. Holds survive if another starts promptly.\n",
    .run = agent};
