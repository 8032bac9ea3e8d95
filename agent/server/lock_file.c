#include "server/lock_file.h"

#include "server/log.h"
#include "server/server.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { RETRY_MS = 10, SILENCE_MS = 1500 };

/* The format's version, and the state. Of one length, so that one write replaces another. */
enum { RECORD_SIZE = 11 };
static const char records[][RECORD_SIZE + 1] = {[AGENT_SERVING] = "1 serving \n",
                                                [AGENT_STOPPING] = "1 stopping\n",
                                                [AGENT_LEFT_HOLDS] = "1 holds   \n",
                                                [AGENT_LEFT_NOTHING] = "1 clean   \n"};

static int cannot(const char *action, const char *path)
{
    return log_failure(
        errno == EACCES ? DLOCK_DENIED : DLOCK_UNAVAILABLE,
        "cannot %s %s: %s; give --socket a path where this user may write, such as "
        "--socket /tmp/dlock.sock, and give clients DLOCK_URL=unix:///tmp/dlock.sock",
        action, path, strerror(errno));
}

/* Open to all whatever the umask, since the socket's own mode says who may connect. */
static int make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0755) == 0 ? chmod(path, 0755) != 0 : errno != EEXIST)
            return cannot("make the folder", path);
        *slash = '/';
    }
    return DLOCK_OK;
}

static bool says(int fd, enum agent_state state)
{
    char record[RECORD_SIZE];
    return pread(fd, record, RECORD_SIZE, 0) == RECORD_SIZE &&
           memcmp(record, records[state], RECORD_SIZE) == 0;
}

static bool told_to_stop(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT);
}

static int lock(int fd, const char *socket_path, uint64_t wait_ms)
{
    bool announced = false, stopping = false;
    for (uint64_t waited_ms = 0; flock(fd, LOCK_EX | LOCK_NB) != 0; waited_ms += RETRY_MS) {
        if (errno != EWOULDBLOCK)
            return cannot("lock the file beside", socket_path);
        /* One that has recorded how it ended may still take a while to exit. */
        stopping = stopping ? !says(fd, AGENT_SERVING) : says(fd, AGENT_STOPPING);
        if (!announced && (stopping || waited_ms > SILENCE_MS)) {
            log_event(DLOCK_LOG_INFO, "waiting for the agent on %s to stop", socket_path);
            announced = true;
        }
        if (stopping)
            waited_ms = 0;
        if (waited_ms > wait_ms || told_to_stop())
            return log_failure(DLOCK_UNAVAILABLE,
                               "another agent is already running on %s: stop it, or give this one "
                               "its own --socket",
                               socket_path);
        poll(NULL, 0, RETRY_MS);
    }
    return DLOCK_OK;
}

static bool answers(const char *socket_path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", socket_path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return true;
    bool stale = connect(fd, (struct sockaddr *)&address, sizeof address) != 0 &&
                 (errno == ECONNREFUSED || errno == ENOENT);
    close(fd);
    return !stale;
}

int lock_file_take(struct lock_file *file, const char *socket_path, uint64_t wait_ms)
{
    struct stat status;
    if (lstat(socket_path, &status) == 0 && !S_ISSOCK(status.st_mode))
        return log_failure(DLOCK_INVALID,
                           "%s exists and is not a socket: give --socket the path of a socket to "
                           "make, such as " DLOCK_DEFAULT_SOCKET,
                           socket_path);
    char path[SOCKET_PATH_MAX + sizeof ".lock"];
    snprintf(path, sizeof path, "%s.lock", socket_path);
    int code = make_folders(path);
    if (code)
        return code;
    file->fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file->fd < 0)
        return cannot("open", path);
    code = lock(file->fd, socket_path, wait_ms);
    if (code)
        return code;

    bool socket_left = lstat(socket_path, &status) == 0;
    if (socket_left && answers(socket_path))
        return log_failure(DLOCK_UNAVAILABLE,
                           "another program is using %s: stop it, or choose another --socket",
                           socket_path);
    bool fresh = lseek(file->fd, 0, SEEK_END) == 0;
    file->has_predecessor = socket_left || !(fresh || says(file->fd, AGENT_LEFT_NOTHING));
    return DLOCK_OK;
}

int lock_file_record(const struct lock_file *file, enum agent_state state)
{
    if (pwrite(file->fd, records[state], RECORD_SIZE, 0) == RECORD_SIZE)
        return DLOCK_OK;
    return log_failure(DLOCK_UNAVAILABLE, "cannot write the lock file beside the socket: %s",
                       strerror(errno));
}
