/* Clocks and turns. A turn takes no time, and a timer fires a little late. */
#include "process.h"

#include <stdio.h>
#include <stdlib.h>

enum { MILLION = 1000000, LATENESS_MAX = 100 };

static void fill_random(struct world *world, void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)bytes)[i] = (unsigned char)below(256);
}

uint64_t process_clock(const struct io *io)
{
    int64_t now = (int64_t)true_now();
    return io->clock_origin + (uint64_t)(now + now * machines[io->machine].drift_ppm / MILLION);
}

uint64_t process_true_time(const struct io *io, uint64_t reading)
{
    uint64_t rate = (uint64_t)(MILLION + machines[io->machine].drift_ppm);
    return (time_until(reading, io->clock_origin) * MILLION + rate - 1) / rate;
}

void process_init(struct io *io, unsigned machine, const char *kind, unsigned number)
{
    io->machine = machine;
    io->clock_origin = SECOND + below(1000 * SECOND);
    io->world.random = fill_random;
    snprintf(io->name, sizeof io->name, machine < HOSTS_MAX ? "%s%u@%u" : "%s%u", kind, number,
             machine);
    agenda_init(&io->world.agenda, process_clock(io));
    list_init(&io->conns);
}

void process_kill(struct io *io, bool vanishes)
{
    io->dead = true;
    timer_stop(&run.agenda, &io->wake);
    if (machines[io->machine].listener == io)
        machines[io->machine].listener = NULL;
    network_hang_up(io, vanishes);
}

static void on_wake(struct timer *timer)
{
    struct io *io = container_of(timer, struct io, wake);
    if (io->paused_until > true_now()) {
        run_after(timer, io->paused_until - true_now() + below(LATENESS_MAX), on_wake);
        return;
    }
    io_enter(io);
    io_leave(io);
}

void io_enter(struct io *io)
{
    agenda_advance(&io->world.agenda, process_clock(io));
}

void io_barge(struct io *io)
{
    io_enter(io);
}

void io_leave(struct io *io)
{
    agenda_settle(&io->world.agenda);
    uint64_t next = agenda_next(&io->world.agenda);
    if (io->dead || next == NEVER || (timer_running(&io->wake) && next == io->wake_for))
        return;
    io->wake_for = next;
    run_after(&io->wake,
              time_until(process_true_time(io, next), true_now()) + 1 + below(LATENESS_MAX),
              on_wake);
}

struct world *io_world(struct io *io)
{
    return &io->world;
}

uint64_t io_wall_us(struct io *io)
{
    return process_clock(io);
}

bool io_inherited(const struct io *io)
{
    return false;
}

/* Threads and files are outside the simulation. These exist so that the library links. */

[[noreturn]] static void not_simulated(const char *function)
{
    fprintf(stderr, "%s is not simulated\n", function);
    abort();
}

#define NOT_SIMULATED(declaration) \
    declaration                    \
    {                              \
        not_simulated(__func__);   \
    }

NOT_SIMULATED(int io_open(struct io **io, dlock_error *error))
NOT_SIMULATED(void io_close(struct io *io))
NOT_SIMULATED(void io_sleep(struct io *io, struct list *sleepers, uint64_t until))
NOT_SIMULATED(void io_wake(struct io *io, struct list *sleepers))
NOT_SIMULATED(void io_pin(struct io *io))
NOT_SIMULATED(void io_unpin(struct io *io))
NOT_SIMULATED(int io_descriptor(const struct io_conn *conn))
NOT_SIMULATED(int io_start_thread(pthread_t *thread, void *(*body)(void *), void *argument,
                                  dlock_error *error))
NOT_SIMULATED(int io_read_file(struct io *io, const char *path, char *text, size_t size,
                               dlock_error *error))

/* A client sends these in its Hello, and a seed must replay on any machine. */

pid_t __wrap_getpid(void);
int __wrap_gethostname(char *name, size_t size);

pid_t __wrap_getpid(void)
{
    return 1;
}

int __wrap_gethostname(char *name, size_t size)
{
    snprintf(name, size, "host");
    return 0;
}
