/* The loop's thread, and the callers that take over from it. */
#include "core/testing.h"
#include "io/io.h"

#include <sched.h>
#include <semaphore.h>

/* A thread that misses its alarm sleeps on for a whole second. */
#define OVERSLEPT (900 * MILLISECOND)
enum { ROUNDS = 20 };

static sem_t fired;

static void on_due(struct timer *timer)
{
    sem_post(&fired);
}

/* With one processor and no pre-emption on waking, a woken thread waits until its waker sleeps. */
static void run_threads_in_turn(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}), 0);
}

static bool oversleeps_after_a_caller_drives(struct io *io)
{
    struct agenda *agenda = &io_world(io)->agenda;
    struct timer timer = {0};
    struct list sleepers;
    list_init(&sleepers);
    io_enter(io);
    timer_start(agenda, &timer, agenda->now + 20 * MILLISECOND, on_due);
    io_leave(io);
    io_enter(io);
    io_sleep(io, &sleepers, agenda->now + MILLISECOND);
    io_leave(io);

    sem_wait(&fired);
    io_enter(io);
    bool overslept = agenda->now > timer.at + OVERSLEPT;
    io_leave(io);
    return overslept;
}

static void a_caller_that_takes_the_threads_alarm_leaves_it_another(void **state)
{
    struct io *io;
    run_threads_in_turn();
    sem_init(&fired, 0, 0);
    assert_int_equal(io_open(&io, NULL), DLOCK_OK);
    int missed = 0;
    for (int i = 0; i < ROUNDS; i++)
        missed += oversleeps_after_a_caller_drives(io);
    io_close(io);
    assert_in_range(missed, 0, ROUNDS / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_caller_that_takes_the_threads_alarm_leaves_it_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
