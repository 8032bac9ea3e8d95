#include "cli/run/link.h"

#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

struct envelope {
    struct msghdr message;
    struct iovec body;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static void envelope_init(struct envelope *envelope, struct notice *notice)
{
    *envelope = (struct envelope){.body = {notice, sizeof *notice},
                                  .message = {.msg_iov = &envelope->body,
                                              .msg_iovlen = 1,
                                              .msg_control = envelope->control,
                                              .msg_controllen = sizeof envelope->control}};
}

pid_t link_fork(struct link *link)
{
    int ends[2];
    void *shared =
        mmap(NULL, sizeof *link->ledger, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    pid_t pid = fork();
    if (pid >= 0)
        close(ends[pid != 0]);
    *link = (struct link){.ledger = shared, .fd = ends[pid == 0], .agent_socket = -1};
    return pid;
}

void link_send(const struct link *link, struct notice notice)
{
    send(link->fd, &notice, sizeof notice, MSG_NOSIGNAL);
}

void link_send_socket(const struct link *link, int fd)
{
    struct notice notice = {0};
    struct envelope envelope;
    envelope_init(&envelope, &notice);
    struct cmsghdr *header = CMSG_FIRSTHDR(&envelope.message);
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    sendmsg(link->fd, &envelope.message, MSG_NOSIGNAL);
}

enum link_news link_receive(struct link *link, struct notice *notice)
{
    struct envelope envelope;
    envelope_init(&envelope, notice);
    ssize_t size = recvmsg(link->fd, &envelope.message, MSG_CMSG_CLOEXEC);
    /* A reset comes ahead of what is still queued, and the end of file after it. */
    if (size < 0)
        return LINK_QUIET;
    if (size == 0)
        return LINK_BROKEN;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&envelope.message);
    if (header) {
        if (link->agent_socket >= 0)
            close(link->agent_socket);
        memcpy(&link->agent_socket, CMSG_DATA(header), sizeof link->agent_socket);
    }
    return LINK_NOTICE;
}

uint64_t clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

int ms_until(uint64_t time_ms)
{
    uint64_t now_ms = clock_ms();
    return time_ms <= now_ms ? 0 : time_ms - now_ms > INT_MAX ? INT_MAX : (int)(time_ms - now_ms);
}

uint64_t ledger_kill_time_ms(const struct ledger *ledger)
{
    uint64_t now_ms = clock_ms(), deadline_ms = ledger->deadline_ms;
    return (deadline_ms < now_ms ? deadline_ms : now_ms) + ledger->patience_ms;
}
