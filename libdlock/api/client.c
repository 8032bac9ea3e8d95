#include "api/client.h"

#include "api/url.h"
#include "core/bounds.h"
#include "core/order.h"

#include <stdlib.h>
#include <string.h>

enum { LOSS_THREADS_MAX = 256, OPTIONS_SIZE_MAX = 4096 };

const char *dlock_version(void)
{
    return DLOCK_VERSION;
}

int options_copy(void *ours, size_t our_size, const void *theirs, dlock_error *error)
{
    if (!theirs)
        return DLOCK_OK;
    size_t size = *(const size_t *)theirs;
    if (size < sizeof size || size > OPTIONS_SIZE_MAX)
        return error_set(error, DLOCK_INVALID,
                         "an option struct's size is wrong: set its first field to its sizeof");
    for (size_t i = our_size; i < size; i++)
        if (((const char *)theirs)[i])
            return error_set(error, DLOCK_UNSUPPORTED,
                             "an option is newer than this libdlock (" DLOCK_VERSION
                             "): upgrade it");
    memcpy(ours, theirs, earlier(size, our_size));
    return DLOCK_OK;
}

int backend_name_check(const char *backend, dlock_error *error)
{
    return text_check(span_of(backend), NOTE_SIZE_MAX, "back end's name", error);
}

uint64_t client_time_after(dlock_client *client, int64_t wait_ms)
{
    if (wait_ms < 0)
        return NEVER;
    return io_world(client->io)->agenda.now +
           earlier((uint64_t)wait_ms, DURATION_MS_MAX) * MILLISECOND;
}

static void free_client(dlock_client *client)
{
    if (client->io)
        io_close(client->io);
    url_free(client->address);
    free(client);
}

int client_enter(dlock_client *client, dlock_error *error)
{
    if (!client) {
        error_set(error, DLOCK_INVALID,
                  "the client or hold is NULL: check that opening it succeeded");
        return DLOCK_INVALID;
    }
    if (io_inherited(client->io))
        return error_set(error, DLOCK_CLOSED,
                         "the client belongs to the parent process: open another after fork");
    io_barge(client->io);
    client->references++;
    return DLOCK_OK;
}

void client_leave(dlock_client *client)
{
    bool last = --client->references == 0;
    io_leave(client->io);
    if (last)
        free_client(client);
}

static int start_channel(dlock_client *client, const char *url, const dlock_client_options *options,
                         dlock_error *error)
{
    bool direct = client->address->scheme != SCHEME_UNIX;
    dlock_service_options engine = {
        .backends = &(dlock_service_backend){"default", url},
        .backend_count = 1,
        .limits.client_requests = DLOCK_DEFAULT_MAX_REQUESTS,
        .log = options->log,
        .log_context = options->log_context,
    };
    io_barge(client->io);
    int code = direct ? service_new(&client->service, client->io, &engine, error) : DLOCK_OK;
    channel_init(&client->channel, client->io, direct ? NULL : client->address->path,
                 client->service);
    io_leave(client->io);
    return code;
}

static const char *url_or_default(const char *url)
{
    if (!url || !url[strspn(url, SPACES)])
        url = secure_getenv("DLOCK_URL");
    return url && url[strspn(url, SPACES)] ? url : "unix://" DLOCK_DEFAULT_SOCKET;
}

int dlock_open(dlock_client **opened, const char *url, const dlock_client_options *given,
               dlock_error *error)
{
    dlock_client_options options = {0};
    *opened = NULL;
    int code = options_copy(&options, sizeof options, given, error);
    if (code)
        return code;
    dlock_client *client = calloc(1, sizeof *client);
    if (!client)
        return error_no_memory(error);
    client->references = 1;
    list_init(&client->stop_sleepers);
    lane_init(&client->completions, client, 1);
    lane_init(&client->losses, client, LOSS_THREADS_MAX);

    url = url_or_default(url);
    if ((code = url_parse(&client->address, url, error)) || (code = io_open(&client->io, error)) ||
        (code = start_channel(client, url, &options, error)))
        free_client(client);
    else
        *opened = client;
    return code;
}

static void shut_down(dlock_client *client)
{
    channel_close(&client->channel);
    if (client->service) {
        service_stop(client->service);
        service_free(client->service);
    }
    client->stopped = true;
    io_wake(client->io, &client->stop_sleepers);
    lane_close(&client->completions);
    lane_close(&client->losses);
}

static void close_client(dlock_client *client, bool let_go)
{
    if (client_enter(client, NULL))
        return;
    if (!client->channel.closed)
        shut_down(client);
    while (!client->stopped)
        io_sleep(client->io, &client->stop_sleepers, NEVER);
    client->references -= let_go;
    client_leave(client);
}

void dlock_shutdown(dlock_client *client)
{
    close_client(client, false);
}

void dlock_close(dlock_client *client)
{
    close_client(client, true);
}

void dlock_client_on_socket(dlock_client *client, void (*connected)(void *context, int fd),
                            void *context)
{
    if (client_enter(client, NULL))
        return;
    client->channel.on_socket = connected;
    client->channel.on_socket_context = context;
    client_leave(client);
}

void dlock_client_set_command(dlock_client *client, const char *command)
{
    if (client_enter(client, NULL))
        return;
    text_copy_valid(client->channel.command, sizeof client->channel.command, span_of(command));
    client_leave(client);
}
