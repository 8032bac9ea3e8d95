/* The simulation's command line. */
#include "faults.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char usage[] =
    "usage: simulation COMMAND FIRST_SEED [COUNT]\n"
    "  check    runs the seeds, and traces the first that breaks a promise\n"
    "  survey   runs the seeds, and lists all that break one\n"
    "  trace    prints all that happens in them\n"
    "  replay   checks that each runs the same way twice\n"
    "  control  checks that failover=unsafe gives a lock to two holders in one of them\n";

static volatile sig_atomic_t interrupted;
static char crash_note[64];
static size_t crash_note_size;

static void on_interrupt(int number)
{
    interrupted = 1;
}

static void on_crash(int number)
{
    if (write(STDERR_FILENO, crash_note, crash_note_size) < 0)
        _exit(1);
    signal(number, SIG_DFL);
}

static bool passes(uint64_t seed, bool unsafe, bool tracing)
{
    crash_note_size =
        (size_t)snprintf(crash_note, sizeof crash_note, "seed %" PRIu64 ": crashed\n", seed);
    return run_seed(seed, unsafe, tracing);
}

static void print_verdict(void)
{
    printf("seed %" PRIu64 ": %s\n", run.seed, run.violation);
    fflush(stdout);
}

static void print_totals(uint64_t seeds, uint64_t failures)
{
    const struct {
        uint64_t count;
        const char *name;
    } rows[] = {
        {seeds, "seeds"},
        {failures, "violations"},
        {(uint64_t)clock() / CLOCKS_PER_SEC, "seconds of CPU"},
        {totals.simulated_us / SECOND, "simulated seconds"},
        {totals.steps, "steps"},
        {totals.scripts, "script calls"},
        {totals.operations, "acquires"},
        {totals.grants, "grants"},
        {totals.handoffs, "hand-offs"},
        {totals.claims, "claims"},
        {totals.losses, "loss notices"},
    };
    for (size_t i = 0; i < sizeof rows / sizeof rows[0]; i++)
        printf("%12" PRIu64 " %s\n", rows[i].count, rows[i].name);
    faults_print_totals();
}

static int run_seeds(uint64_t first, uint64_t count, bool tracing, bool goes_on)
{
    uint64_t done = 0, failures = 0;
    for (; done < count && !interrupted; done++) {
        if (passes(first + done, false, tracing))
            continue;
        if (!goes_on && !tracing)
            passes(first + done, false, true);
        print_verdict();
        failures++;
        if (!goes_on)
            return 1;
    }
    if (!tracing)
        print_totals(done, failures);
    return failures > 0 || interrupted;
}

static int replay(uint64_t first, uint64_t count)
{
    for (uint64_t seed = first; seed < first + count; seed++) {
        passes(seed, false, false);
        uint64_t digest = run.digest;
        passes(seed + count, false, false);
        passes(seed, false, false);
        if (run.digest != digest) {
            printf("seed %" PRIu64 ": the second run differs from the first\n", seed);
            return 1;
        }
    }
    printf("%" PRIu64 " seeds replay exactly\n", count);
    return 0;
}

static int control(uint64_t first, uint64_t count)
{
    for (uint64_t seed = first; seed < first + count; seed++) {
        if (!passes(seed, true, false) && strncmp(run.violation, "P1", 2) == 0) {
            printf("with failover=unsafe, as expected, ");
            print_verdict();
            return 0;
        }
    }
    puts("failover=unsafe gave no double grant, so the checks or the faults are too weak");
    return 1;
}

static bool read_number(uint64_t *number, const char *text)
{
    char *end;
    *number = strtoull(text, &end, 10);
    return text[0] >= '0' && text[0] <= '9' && *end == '\0';
}

int main(int argc, char **argv)
{
    uint64_t first = 0, count = 1;
    bool readable = (argc == 3 || argc == 4) && read_number(&first, argv[2]) &&
                    (argc == 3 || read_number(&count, argv[3]));
    const char *command = readable ? argv[1] : "";
    signal(SIGABRT, on_crash);
    signal(SIGSEGV, on_crash);
    if (strcmp(command, "replay") == 0)
        return replay(first, count);
    if (strcmp(command, "control") == 0)
        return control(first, count);
    signal(SIGINT, on_interrupt);
    bool tracing = strcmp(command, "trace") == 0, survey = strcmp(command, "survey") == 0;
    if (tracing || survey || strcmp(command, "check") == 0)
        return run_seeds(first, count, tracing, survey);
    fputs(usage, stderr);
    return 2;
}
