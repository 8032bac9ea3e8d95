/* One mutex makes the turns. libuv runs only under it and never blocks: threads sleep outside, on
 * its descriptor, which lets any thread use the loop in its turn.
 *
 * A caller that waits for an answer drives the loop itself while the loop's own thread stands by,
 * so the answer wakes the thread that wants it and no other. It runs the timers too; should a
 * signal handler hold it up, the loop's thread does that once a second. */
#include "io/loop.h"

#include "io/sockets.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

/* Sleeps do not count suspend, so no sleep is so long that a resumed machine is slow to notice. */
enum { LONGEST_SLEEP_MS = 1000, RANDOM_POOL_SIZE = 4096 };

struct sleeper {
    struct list link; /* Until it is woken. */

    /* Of a follower: one that sleeps while another drives. */
    struct io *following;
    struct timer limit;
    struct list in_woken;
    sem_t gate;
};

struct io {
    struct world world;
    pthread_mutex_t turn;
    pthread_mutex_t next_turn;
    uv_loop_t loop;
    uv_async_t alarm;
    unsigned forks;

    pthread_t thread;
    int standby;            /* An epoll set of just the loop's descriptor, for the loop's thread. */
    uint64_t thread_wakes;  /* When that thread wakes by itself; 0 once it has been woken. */
    struct sleeper *driver; /* The caller that has taken over from it. */
    uint64_t driver_wakes;
    struct list woken; /* Followers whose gates open at the end of this turn. */
    bool closing;
    size_t pins;
    struct list unpinned;

    size_t random_left;
    char random[RANDOM_POOL_SIZE];
};

static uint64_t clock_us(clockid_t clock)
{
    struct timespec time;
    (void)clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec / 1000;
}

uint64_t io_wall_us(struct io *io)
{
    return clock_us(CLOCK_REALTIME);
}

void io_read_clock(struct io *io)
{
    io->world.agenda.now = clock_us(CLOCK_BOOTTIME);
}

static void fill_random(struct world *world, void *bytes, size_t size)
{
    struct io *io = container_of(world, struct io, world);
    for (char *out = bytes; size > 0;) {
        if (io->random_left == 0) {
            /* It worked when the loop opened, and after that only a signal interrupts it. */
            ssize_t got = getrandom(io->random, sizeof io->random, 0);
            io->random_left = got > 0 ? (size_t)got : 0;
        }
        size_t piece = earlier(size, io->random_left);
        io->random_left -= piece;
        out = mempcpy(out, io->random + io->random_left, piece);
        size -= piece;
    }
}

static void begin_turn(struct io *io)
{
    agenda_advance(&io->world.agenda, clock_us(CLOCK_BOOTTIME));
}

/* When the loop next has work that no descriptor will announce. */
static uint64_t next_work(struct io *io)
{
    return uv_backend_timeout(&io->loop) == 0 ? 0 : agenda_next(&io->world.agenda);
}

static void end_turn(struct io *io)
{
    agenda_settle(&io->world.agenda);
    uint64_t *wakes = io->driver ? &io->driver_wakes : &io->thread_wakes;
    if (next_work(io) < *wakes) {
        *wakes = 0;
        uv_async_send(&io->alarm);
    }
}

/* A mutex lets a busy thread take it again and again before a sleeping one has woken. Whoever holds
 * `next_turn` is overtaken only by io_barge and by a follower that wakes, so a flood delays others
 * by only a turn or two. */
static void await_turn(struct io *io)
{
    pthread_mutex_lock(&io->next_turn);
    pthread_mutex_lock(&io->turn);
    pthread_mutex_unlock(&io->next_turn);
}

/* A thread that woke any sooner would only sleep again, on the mutex. */
static void give_up_turn(struct io *io)
{
    struct list woken;
    list_init(&woken);
    list_splice(&woken, &io->woken);
    pthread_mutex_unlock(&io->turn);
    for (struct list *node; (node = list_pop(&woken));)
        sem_post(&container_of(node, struct sleeper, in_woken)->gate);
}

void io_barge(struct io *io)
{
    pthread_mutex_lock(&io->turn);
    begin_turn(io);
}

void io_enter(struct io *io)
{
    await_turn(io);
    begin_turn(io);
}

void io_leave(struct io *io)
{
    end_turn(io);
    give_up_turn(io);
}

/* Sleeps until `fd` is readable or work is due, and does that work. */
static void drive(struct io *io, int fd, uint64_t until, uint64_t *wakes)
{
    uint64_t now = io->world.agenda.now;
    uint64_t pause = earlier(time_until(until, now), LONGEST_SLEEP_MS * MILLISECOND);
    struct timespec timeout = {(time_t)(pause / SECOND), (long)(pause % SECOND * 1000)};
    *wakes = now + pause;
    give_up_turn(io);
    (void)ppoll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, &timeout, NULL);
    await_turn(io);
    *wakes = 0;
    begin_turn(io);
}

static void run_events(struct io *io)
{
    uv_run(&io->loop, UV_RUN_NOWAIT);
    agenda_settle(&io->world.agenda);
}

static void *run_loop(void *argument)
{
    struct io *io = argument;
    io_enter(io);
    while (!io->closing) {
        /* Running the loop beside a driver could swallow the alarm that is meant for it. */
        if (io->driver)
            end_turn(io);
        else
            run_events(io);
        drive(io, io->standby, io->driver ? NEVER : next_work(io), &io->thread_wakes);
    }
    give_up_turn(io);
    return NULL;
}

static int set_standby(struct io *io, int operation, uint32_t events)
{
    return epoll_ctl(io->standby, operation, uv_backend_fd(&io->loop),
                     &(struct epoll_event){.events = events});
}

static void sleep_driving(struct io *io, struct sleeper *sleeper, uint64_t until)
{
    io->driver = sleeper;
    (void)set_standby(io, EPOLL_CTL_MOD, 0);
    while (list_linked(&sleeper->link) && io->world.agenda.now < until) {
        drive(io, uv_backend_fd(&io->loop), earlier(until, next_work(io)), &io->driver_wakes);
        run_events(io);
    }
    (void)set_standby(io, EPOLL_CTL_MOD, EPOLLIN);
    io->driver = NULL;
    /* The loop's thread may still be asleep, if we took an alarm that was meant for it. */
    if (io->thread_wakes == 0)
        io->thread_wakes = NEVER;
}

static void wake(struct io *io, struct sleeper *sleeper)
{
    list_remove(&sleeper->link);
    if (sleeper->following) {
        timer_stop(&io->world.agenda, &sleeper->limit);
        list_append(&io->woken, &sleeper->in_woken);
    } else if (sleeper == io->driver && io->driver_wakes) {
        io->driver_wakes = 0;
        uv_async_send(&io->alarm);
    }
}

static void on_sleep_limit(struct timer *timer)
{
    struct sleeper *sleeper = container_of(timer, struct sleeper, limit);
    assert(sleeper->following);
    wake(sleeper->following, sleeper);
}

static void sleep_following(struct io *io, struct sleeper *sleeper, uint64_t until)
{
    sleeper->following = io;
    sem_init(&sleeper->gate, 0, 0);
    if (until != NEVER)
        timer_start(&io->world.agenda, &sleeper->limit, until, on_sleep_limit);
    io_leave(io);
    while (sem_wait(&sleeper->gate) != 0)
        continue;
    sem_destroy(&sleeper->gate);
    pthread_mutex_lock(&io->turn);
}

void io_sleep(struct io *io, struct list *sleepers, uint64_t until)
{
    struct sleeper sleeper = {0};
    list_append(sleepers, &sleeper.link);
    agenda_settle(&io->world.agenda);
    if (list_linked(&sleeper.link) && io->driver)
        sleep_following(io, &sleeper, until);
    else if (list_linked(&sleeper.link))
        sleep_driving(io, &sleeper, until);
    list_remove(&sleeper.link);
    begin_turn(io);
}

void io_wake(struct io *io, struct list *sleepers)
{
    while (!list_empty(sleepers))
        wake(io, container_of(sleepers->next, struct sleeper, link));
}

int io_start_thread(pthread_t *thread, void *(*run)(void *), void *argument, dlock_error *error)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure ? error_set(error, DLOCK_LIMIT, "cannot start a thread: %s", strerror(failure))
                   : DLOCK_OK;
}

static void close_loop(struct io *io)
{
    if (io->alarm.loop)
        uv_close((uv_handle_t *)&io->alarm, NULL);
    uv_run(&io->loop, UV_RUN_DEFAULT);
    (void)uv_loop_close(&io->loop);
    if (io->standby >= 0)
        close(io->standby);
    pthread_mutex_destroy(&io->turn);
    pthread_mutex_destroy(&io->next_turn);
    free(io);
}

static int loop_failure(dlock_error *error, int number)
{
    return error_set(error, DLOCK_LIMIT, "cannot start an event loop: %s", strerror(number));
}

int io_open(struct io **opened, dlock_error *error)
{
    struct io *io = calloc(1, sizeof *io);
    if (!io)
        return error_no_memory(error);
    int failure = getrandom(io->random, 1, 0) < 0 ? errno : -uv_loop_init(&io->loop);
    if (failure) {
        free(io);
        return loop_failure(error, failure);
    }
    pthread_mutex_init(&io->turn, NULL);
    pthread_mutex_init(&io->next_turn, NULL);
    agenda_init(&io->world.agenda, clock_us(CLOCK_BOOTTIME));
    list_init(&io->unpinned);
    list_init(&io->woken);
    io->world.random = fill_random;
    io->forks = sockets_fork_count();
    io->standby = epoll_create1(EPOLL_CLOEXEC);
    failure = io->standby < 0 || set_standby(io, EPOLL_CTL_ADD, EPOLLIN) < 0
                  ? errno
                  : -uv_async_init(&io->loop, &io->alarm, NULL);
    int code =
        failure ? loop_failure(error, failure) : io_start_thread(&io->thread, run_loop, io, error);
    if (code)
        close_loop(io);
    else
        *opened = io;
    return code;
}

void io_pin(struct io *io)
{
    io->pins++;
}

void io_unpin(struct io *io)
{
    io_enter(io);
    io->pins--;
    io_wake(io, &io->unpinned);
    io_leave(io);
}

void io_close(struct io *io)
{
    io_enter(io);
    while (io->pins > 0)
        io_sleep(io, &io->unpinned, NEVER);
    io->closing = true;
    uv_async_send(&io->alarm);
    give_up_turn(io);
    pthread_join(io->thread, NULL);
    close_loop(io);
}

bool io_inherited(const struct io *io)
{
    return io->forks != sockets_fork_count();
}

struct world *io_world(struct io *io)
{
    return &io->world;
}

uv_loop_t *io_uv(struct io *io)
{
    return &io->loop;
}

int io_read_file(struct io *io, const char *path, char *text, size_t size, dlock_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = fd < 0 ? -1 : read(fd, text, size);
    int failure = errno;
    if (fd >= 0)
        close(fd);
    if (got < 0)
        return error_set(error, DLOCK_INVALID, "cannot read %s: %s", path, strerror(failure));
    if ((size_t)got == size)
        return error_set(error, DLOCK_INVALID, "%s has more than %zu bytes", path, size - 1);
    if (memchr(text, '\0', (size_t)got))
        return error_set(error, DLOCK_INVALID, "%s has NUL bytes: save it as UTF-8, not UTF-16",
                         path);
    text[got] = '\0';
    return DLOCK_OK;
}
