/* delay PORT SERVER_PORT MICROSECONDS: a loopback proxy that lengthens every round trip.
 *
 * The whole delay falls on what the server sends. No party can tell that from half each way, and it
 * takes half the timers. Since the delay is constant, one queue serves all connections. Writes
 * block, which suits parties that keep reading. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { MAX_FDS = 1 << 16, CHUNK_SIZE = 1 << 16, MAX_EVENTS = 256, BILLION = 1000000000 };

/* An empty chunk is the end of its stream, and closes both sockets. */
struct chunk {
    struct chunk *next;
    int64_t due_ns;
    int client;
    size_t size;
    char bytes[];
};

static struct {
    int peer;
    int is_server;
} sockets[MAX_FDS];

static struct chunk *first, **last = &first;
static int poller;
static int64_t delay_ns;

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * BILLION + now.tv_nsec;
}

static struct sockaddr_in loopback(const char *port)
{
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons(strtol(port, NULL, 10)),
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static void watch(int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    if (fd < 0 || fd >= MAX_FDS || epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event))
        err(1, "cannot watch a socket");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static void admit(int listener, const struct sockaddr_in *address)
{
    int client = accept(listener, NULL, NULL);
    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (client < 0 || server < 0 ||
        connect(server, (const struct sockaddr *)address, sizeof *address))
        err(1, "cannot pass a connection on");
    watch(client);
    watch(server);
    sockets[client].peer = server;
    sockets[client].is_server = 0;
    sockets[server].peer = client;
    sockets[server].is_server = 1;
}

static void relay(int fd)
{
    static char bytes[CHUNK_SIZE];
    ssize_t count = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN)
        return;
    size_t size = count > 0 ? count : 0;
    if (!size)
        epoll_ctl(poller, EPOLL_CTL_DEL, fd, NULL);
    if (sockets[fd].is_server) {
        struct chunk *chunk = malloc(sizeof *chunk + size);
        if (!chunk)
            err(1, "malloc");
        *chunk = (struct chunk){NULL, now_ns() + delay_ns, sockets[fd].peer, size};
        memcpy(chunk->bytes, bytes, size);
        *last = chunk;
        last = &chunk->next;
    } else if (size) {
        send(sockets[fd].peer, bytes, size, MSG_NOSIGNAL);
    } else {
        shutdown(sockets[fd].peer, SHUT_WR);
    }
}

/* Returns the time until the next chunk is due, or 0 if there is none. */
static int64_t deliver(void)
{
    while (first) {
        struct chunk *chunk = first;
        int64_t left_ns = chunk->due_ns - now_ns();
        if (left_ns > 0)
            return left_ns;
        if (chunk->size) {
            send(chunk->client, chunk->bytes, chunk->size, MSG_NOSIGNAL);
        } else {
            close(sockets[chunk->client].peer);
            close(chunk->client);
        }
        first = chunk->next;
        free(chunk);
    }
    last = &first;
    return 0;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(64, "usage: delay PORT SERVER_PORT MICROSECONDS");
    struct sockaddr_in own = loopback(argv[1]), server = loopback(argv[2]);
    delay_ns = 1000 * strtoll(argv[3], NULL, 10);
    prctl(PR_SET_TIMERSLACK, 1); /* By default the kernel may wake us 50 us late. */
    poller = epoll_create1(0);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&own, sizeof own) ||
        listen(listener, SOMAXCONN))
        err(1, "cannot listen on port %s", argv[1]);
    watch(listener);
    puts("listening");
    fflush(stdout);

    for (;;) {
        int64_t left_ns = deliver();
        struct timespec timeout = {left_ns / BILLION, left_ns % BILLION};
        struct epoll_event events[MAX_EVENTS];
        int count = epoll_pwait2(poller, events, MAX_EVENTS, left_ns ? &timeout : NULL, NULL);
        if (count < 0 && errno != EINTR)
            err(1, "epoll_pwait2, which needs Linux 5.11");
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd == listener)
                admit(listener, &server);
            else
                relay(events[i].data.fd);
        }
    }
}
