/* The public interface, on local://. The conformance suite covers it through an agent. */
#include "core/testing.h"
#include "dlock.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

enum { THREADS = 8, ROUNDS = 500 };

static dlock_client *client;
static dlock_error error;

static int open_client(void **state)
{
    return dlock_open(&client, "local://?lease=2s", NULL, &error);
}

static int close_client(void **state)
{
    dlock_close(client);
    return 0;
}

static dlock_hold *take(const char *name, uint32_t flags)
{
    dlock_options options = DLOCK_OPTIONS_INIT;
    dlock_hold *hold;
    options.flags = flags;
    assert_int_equal(dlock_acquire(&hold, client, name, &options, &error), DLOCK_OK);
    return hold;
}

static uint64_t count_of(const char *name, bool holders)
{
    dlock_report *report;
    assert_int_equal(dlock_inspect(&report, client, NULL, name, &error), DLOCK_OK);
    uint64_t count = holders ? report->locks->holder_count : report->locks->waiter_count;
    dlock_report_free(report);
    return count;
}

struct tally {
    uint64_t last_token;
    int total;
};

static void *count_under_lock(void *argument)
{
    struct tally *tally = argument;
    for (int i = 0; i < ROUNDS; i++) {
        dlock_hold *hold;
        if (dlock_acquire(&hold, client, "counter", NULL, NULL) != DLOCK_OK)
            break;
        tally->total += dlock_hold_token(hold) > tally->last_token;
        tally->last_token = dlock_hold_token(hold);
        dlock_release(hold, NULL);
        dlock_hold_free(hold);
    }
    return NULL;
}

static void threads_exclude_each_other_with_rising_tokens(void **state)
{
    struct tally tally = {0};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, count_under_lock, &tally);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(tally.total, THREADS * ROUNDS);
}

static void waiting_for_ones_own_lock_is_an_error_unless_reentrant(void **state)
{
    dlock_hold *outer = take("a", 0);
    dlock_hold *inner;
    assert_int_equal(dlock_acquire(&inner, client, "a", NULL, &error), DLOCK_INVALID);
    assert_mentions(error.message, "DLOCK_REENTRANT");
    assert_int_equal(dlock_try_acquire(&inner, client, "a", NULL, &error), DLOCK_BUSY);
    dlock_hold_free(outer);

    outer = take("a", DLOCK_REENTRANT);
    inner = take("a", DLOCK_REENTRANT);
    assert_int_equal(dlock_hold_token(inner), dlock_hold_token(outer));
    assert_int_equal(dlock_release(inner, &error), DLOCK_OK);
    assert_int_equal(dlock_release(inner, &error), DLOCK_OK);
    assert_false(dlock_hold_valid(inner));
    assert_int_equal(count_of("a", true), 1);
    dlock_hold_free(outer);
    assert_int_equal(count_of("a", true), 0);
    dlock_hold_free(inner);
}

struct signal {
    sem_t called, may_return;
    int code;
};

static void signal_init(struct signal *signal, unsigned may_return)
{
    sem_init(&signal->called, 0, 0);
    sem_init(&signal->may_return, 0, may_return);
}

static void on_outcome(void *context, dlock_hold *hold, const dlock_error *outcome)
{
    struct signal *signal = context;
    signal->code = outcome->code;
    sem_post(&signal->called);
    sem_wait(&signal->may_return);
}

static int await_signal(struct signal *signal)
{
    sem_wait(&signal->called);
    return signal->code;
}

static void callbacks_report_a_cancel_a_grant_and_a_release(void **state)
{
    static struct signal signal;
    const char *name = "a";
    dlock_hold *holder = take(name, 0);
    dlock_hold *hold;
    signal_init(&signal, 3);
    dlock_acquire_async(&hold, client, &name, 1, NULL, on_outcome, &signal, &error);
    dlock_hold_free(hold);
    assert_int_equal(await_signal(&signal), DLOCK_CANCELLED);

    dlock_acquire_async(&hold, client, &name, 1, NULL, on_outcome, &signal, &error);
    dlock_hold_free(holder);
    assert_int_equal(await_signal(&signal), DLOCK_OK);
    assert_false(dlock_cancel(hold));
    assert_int_equal(dlock_release_async(hold, on_outcome, &signal, &error), DLOCK_OK);
    dlock_hold_free(hold);
    assert_int_equal(await_signal(&signal), DLOCK_OK);
    assert_int_equal(count_of(name, true), 0);
}

static void a_slow_loss_callback_delays_no_other(void **state)
{
    static struct signal signals[2];
    const char *names[] = {"a", "b"};
    dlock_hold *holds[2];
    for (int i = 0; i < 2; i++) {
        holds[i] = take(names[i], 0);
        signal_init(&signals[i], 0);
        dlock_hold_on_lost(holds[i], on_outcome, &signals[i]);
        assert_int_equal(dlock_break(NULL, client, NULL, names[i], 0, "stuck", &error), DLOCK_OK);
        assert_int_equal(await_signal(&signals[i]), DLOCK_LOST);
    }
    for (int i = 0; i < 2; i++) {
        assert_int_equal(dlock_release(holds[i], &error), DLOCK_LOST);
        assert_mentions(error.message, "stuck");
        sem_post(&signals[i].may_return);
        dlock_hold_free(holds[i]);
    }
}

static void *wait_for_a(void *code)
{
    dlock_hold *hold;
    *(int *)code = dlock_acquire(&hold, client, "a", NULL, NULL);
    return NULL;
}

static void closing_ends_calls_and_holds_outlive_the_client(void **state)
{
    dlock_hold *hold = take("a", 0);
    pthread_t thread;
    int code = 0;
    pthread_create(&thread, NULL, wait_for_a, &code);
    while (count_of("a", false) == 0)
        sched_yield();
    dlock_close(client);
    client = NULL;
    pthread_join(thread, NULL);
    assert_int_equal(code, DLOCK_CLOSED);
    assert_false(dlock_hold_valid(hold));
    assert_false(dlock_hold_wait_lost(hold, DLOCK_WAIT_FOREVER, NULL));
    dlock_hold_free(hold);
}

static void a_watch_gives_the_state_and_then_each_change(void **state)
{
    dlock_watch *watch;
    dlock_report *report;
    assert_int_equal(dlock_watch_open(&watch, client, NULL, "a", &error), DLOCK_OK);
    assert_int_equal(dlock_watch_next(&report, watch, 0, &error), DLOCK_OK);
    assert_null(report->locks->holders);
    dlock_report_free(report);
    assert_int_equal(dlock_watch_next(&report, watch, 1, &error), DLOCK_BUSY);
    dlock_hold *hold = take("a", 0);
    assert_int_equal(dlock_watch_next(&report, watch, DLOCK_WAIT_FOREVER, &error), DLOCK_OK);
    assert_int_equal(report->locks->holders->token, dlock_hold_token(hold));
    dlock_report_free(report);
    dlock_watch_free(watch);
    dlock_hold_free(hold);
}

static void option_structs_may_be_older_or_newer_than_the_library(void **state)
{
    struct {
        dlock_options known;
        uint64_t newer;
    } options = {DLOCK_OPTIONS_INIT, 1};
    dlock_hold *hold;
    options.known.size = sizeof options;
    assert_int_equal(dlock_acquire(&hold, client, "a", &options.known, &error), DLOCK_UNSUPPORTED);
    options.known.size = offsetof(dlock_options, backend);
    options.known.backend = "beyond the size";
    assert_int_equal(dlock_acquire(&hold, client, "a", &options.known, &error), DLOCK_OK);
    dlock_hold_free(hold);
    options.known.size = 0;
    assert_int_equal(dlock_acquire(&hold, client, "a", &options.known, &error), DLOCK_INVALID);
}

#define client_test(name) cmocka_unit_test_setup_teardown(name, open_client, close_client)

int main(void)
{
    const struct CMUnitTest tests[] = {
        client_test(threads_exclude_each_other_with_rising_tokens),
        client_test(waiting_for_ones_own_lock_is_an_error_unless_reentrant),
        client_test(callbacks_report_a_cancel_a_grant_and_a_release),
        client_test(a_slow_loss_callback_delays_no_other),
        client_test(closing_ends_calls_and_holds_outlive_the_client),
        client_test(a_watch_gives_the_state_and_then_each_change),
        client_test(option_structs_may_be_older_or_newer_than_the_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
