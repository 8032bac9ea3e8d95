#include "core/agenda.h"
#include "core/testing.h"

enum { TIMERS = 500 };

static struct agenda agenda;
static uint64_t last_fired;
static size_t fired;

static void note_firing(struct timer *timer)
{
    assert_true(timer->at >= last_fired && timer->at <= agenda.now);
    last_fired = timer->at;
    fired++;
}

static void timers_fire_in_order_however_they_were_moved(void **state)
{
    static struct timer timers[TIMERS];
    uint64_t seed = 1;
    agenda_init(&agenda, 0);
    for (int step = 0; step < 20 * TIMERS; step++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        struct timer *timer = &timers[(seed >> 33) % TIMERS];
        if ((seed >> 20) % 4 == 0)
            timer_stop(&agenda, timer);
        else
            timer_start(&agenda, timer, 1 + (seed >> 45) % 1000, note_firing);
    }
    size_t running = 0;
    for (size_t i = 0; i < TIMERS; i++)
        running += timer_running(&timers[i]);
    for (uint64_t now = 0; now <= 1000; now += 50) {
        agenda_advance(&agenda, now);
        assert_true(agenda_next(&agenda) > now);
    }
    assert_in_range(running, TIMERS / 2, TIMERS - 1);
    assert_int_equal(fired, running);
}

static void count_run(struct task *task)
{
    fired++;
}

static void a_task_runs_once_a_turn_unless_cancelled(void **state)
{
    struct task twice = {0};
    struct task cancelled = {0};
    fired = 0;
    agenda_init(&agenda, 0);
    task_defer(&agenda, &twice, count_run);
    task_defer(&agenda, &cancelled, count_run);
    task_defer(&agenda, &twice, count_run);
    task_cancel(&cancelled);
    agenda_settle(&agenda);
    assert_int_equal(fired, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_fire_in_order_however_they_were_moved),
        cmocka_unit_test(a_task_runs_once_a_turn_unless_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
