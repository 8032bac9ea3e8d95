/* The loop's thread, and the callers that take over from it. */
#include "core/testing.h"
#include "io/io.h"

#include <sched.h>
#include <semaphore.h>

/* A thread that misses its alarm sleeps on for a whole second. */
#define OVERSLEPT (900 * MILLISECOND)
enum { ROUNDS = 20, CROWD = 8 };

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

struct crowd {
    struct io *io;
    struct list sleepers;
    int asleep, woken;
};

static void *sleep_until_woken(void *argument)
{
    struct crowd *crowd = argument;
    io_enter(crowd->io);
    crowd->asleep++;
    io_sleep(crowd->io, &crowd->sleepers, NEVER);
    crowd->woken++;
    io_leave(crowd->io);
    return NULL;
}

static void a_follower_wakes_at_its_limit_and_leaves_the_others_asleep(void **state)
{
    struct crowd crowd = {0};
    pthread_t threads[CROWD];
    struct list alone;
    list_init(&alone);
    list_init(&crowd.sleepers);
    assert_int_equal(io_open(&crowd.io, NULL), DLOCK_OK);
    const struct agenda *agenda = &io_world(crowd.io)->agenda;
    for (int i = 0; i < CROWD; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, sleep_until_woken, &crowd), 0);

    io_enter(crowd.io);
    while (crowd.asleep < CROWD)
        io_sleep(crowd.io, &alone, agenda->now + MILLISECOND);
    uint64_t limit = agenda->now + 10 * MILLISECOND;
    io_sleep(crowd.io, &alone, limit);
    assert_in_range(agenda->now, limit, limit + OVERSLEPT);
    assert_int_equal(crowd.woken, 0);
    io_wake(crowd.io, &crowd.sleepers);
    io_leave(crowd.io);

    for (int i = 0; i < CROWD; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(crowd.woken, CROWD);
    io_close(crowd.io);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_follower_wakes_at_its_limit_and_leaves_the_others_asleep),
        cmocka_unit_test(a_caller_that_takes_the_threads_alarm_leaves_it_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
