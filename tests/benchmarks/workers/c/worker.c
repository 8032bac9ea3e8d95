/* The C worker: a thread a caller. See ../../README.md. */
#include "worker.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { SPIN_BELOW_US = 1000, MAX_CLIENTS = 64, LINE_SIZE = 8192 };

/* Its words, each ended by NUL, and then an empty one. */
struct command {
    char words[LINE_SIZE];
};

struct caller {
    pthread_t thread;
    int64_t number;
    struct turn turn;
    FILE *samples;
    char *sample_bytes;
    size_t sample_size;
};

static const struct library *library;
static _Atomic int64_t *board;
static atomic_int overlaps;
static pthread_barrier_t start;
static void *clients[MAX_CLIENTS];
static int client_count;

void *allocate(int64_t count, int64_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        err(1, "calloc");
    return memory;
}

static int64_t now(void)
{
    struct timespec reading;
    clock_gettime(CLOCK_MONOTONIC, &reading);
    return reading.tv_sec * INT64_C(1000000000) + reading.tv_nsec;
}

static void read_command(struct command *command)
{
    if (!fgets(command->words, LINE_SIZE, stdin))
        exit(0);
    for (char *c = command->words; *c; c++)
        if (*c == ' ' || *c == '\n')
            *c = '\0';
}

static char *text(struct command *command, const char *key)
{
    size_t length = strlen(key);
    for (char *word = command->words; *word; word += strlen(word) + 1)
        if (strncmp(word, key, length) == 0 && word[length] == '=')
            return word + length + 1;
    errx(1, "no setting %s", key);
}

static int64_t number(struct command *command, const char *key)
{
    return strtoll(text(command, key), NULL, 10);
}

static void mark(const struct run *run, int64_t first, int64_t expected, int64_t next)
{
    if (run->keep || strcmp(run->kind, "semaphore") == 0)
        return;
    for (int64_t slot = first; slot < first + run->width; slot++)
        if (atomic_exchange(&board[slot], next) != expected)
            overlaps++;
}

static void take_turn(struct caller *caller, int64_t first)
{
    const struct run *run = caller->turn.run;
    int64_t mine = caller->turn.shared ? 0 : caller->number + 1;
    int64_t asked = now();
    library->acquire(&caller->turn);
    int64_t granted = now();
    mark(run, first, 0, mine);
    if (run->hold_us >= SPIN_BELOW_US)
        usleep(run->hold_us);
    while (now() < granted + 1000 * run->hold_us)
        continue;
    mark(run, first, mine, 0);
    int64_t leaving = now();
    if (!run->keep)
        library->release(&caller->turn);
    int64_t sample[] = {caller->number, asked, granted, leaving, now()};
    fwrite(sample, sizeof sample, 1, caller->samples);
}

static void *work(void *argument)
{
    struct caller *caller = argument;
    struct turn *turn = &caller->turn;
    const struct run *run = turn->run;
    unsigned short seed[3] = {1, 2, 7919 * caller->number};
    char names[MAX_WIDTH][NAME_SIZE + 1];
    for (int i = 0; i < MAX_WIDTH; i++)
        turn->names[i] = names[i];
    pthread_barrier_wait(&start);
    for (int64_t cycle = 1; cycle == 1 || cycle <= run->cycles || now() < run->end; cycle++) {
        turn->shared =
            strcmp(run->kind, "read-write") == 0 && (cycle + caller->number) % run->write_every;
        turn->id = caller->number << 32 | cycle;
        int64_t first = caller->number;
        if (run->names) {
            first = (int64_t)((double)run->names * pow(erand48(seed), (double)run->skew));
            for (int i = 0; i < run->width; i++)
                snprintf(names[i], sizeof *names, "%s%" PRId64, run->prefix, first + i);
        } else {
            snprintf(names[0], sizeof *names, "%s%" PRId64 "-%" PRId64, run->prefix, first, cycle);
        }
        take_turn(caller, first);
    }
    return NULL;
}

static void finish(struct caller *callers, int count, const char *path)
{
    for (int i = 0; i < count; i++)
        pthread_join(callers[i].thread, NULL);
    FILE *out = fopen(path, "w");
    if (!out)
        err(1, "%s", path);
    for (int i = 0; i < count; i++) {
        fclose(callers[i].samples);
        fwrite(callers[i].sample_bytes, 1, callers[i].sample_size, out);
        free(callers[i].sample_bytes);
    }
    fclose(out);
    printf("done %d\n", atomic_exchange(&overlaps, 0));
}

static void run_callers(struct command *given)
{
    struct run run = {.kind = text(given, "kind"),
                      .prefix = text(given, "prefix"),
                      .names = number(given, "names"),
                      .skew = number(given, "skew"),
                      .width = number(given, "width"),
                      .write_every = number(given, "write_every"),
                      .permits = number(given, "permits"),
                      .cycles = number(given, "cycles"),
                      .hold_us = number(given, "hold_us"),
                      .retry_ms = number(given, "retry_ms"),
                      .keep = number(given, "keep"),
                      .unconfirmed = number(given, "unconfirmed")};
    int count = number(given, "callers");
    struct caller *callers = allocate(count, sizeof *callers);
    pthread_barrier_init(&start, NULL, count + 1);
    for (int i = 0; i < count; i++) {
        struct caller *caller = &callers[i];
        caller->number = number(given, "first") + i;
        caller->turn = (struct turn){.run = &run, .client = clients[i % client_count], .seat = i};
        caller->samples = open_memstream(&caller->sample_bytes, &caller->sample_size);
        if (!caller->samples || pthread_create(&caller->thread, NULL, work, caller))
            errx(1, "cannot start caller %d", i);
    }
    puts("armed");
    struct command go;
    read_command(&go);
    run.end = number(&go, "end");
    pthread_barrier_wait(&start);
    finish(callers, count, text(given, "out"));
    pthread_barrier_destroy(&start);
    free(callers);
}

static void open_clients(struct command *given)
{
    while (client_count)
        library->close(clients[--client_count]);
    int callers = number(given, "pool");
    for (char *rest = text(given, "targets"); rest && client_count < MAX_CLIENTS;)
        clients[client_count++] = library->open(strsep(&rest, ";"), callers);
    puts("ready");
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(64, "usage: worker LIBRARY BOARD");
    library = library_named(argv[1]);
    int file = open(argv[2], O_RDWR | O_CLOEXEC);
    if (file < 0)
        err(1, "%s", argv[2]);
    board = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (board == MAP_FAILED)
        err(1, "%s", argv[2]);
    setlinebuf(stdout);
    for (;;) {
        struct command given;
        read_command(&given);
        if (strcmp(given.words, "open") == 0)
            open_clients(&given);
        else if (client_count)
            run_callers(&given);
    }
}
