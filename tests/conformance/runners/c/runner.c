/* Reads commands, and gives each to its actor's thread. */
#include "runner.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct actor {
    char *name;
    _Atomic(char *) command;
    sem_t has_command;
    struct actor *next;
};

static struct actor *actors;
static atomic_int unanswered;

void *must(void *pointer)
{
    if (!pointer)
        _exit(2);
    return pointer;
}

void put_word(FILE *out, const char *word)
{
    fputs(*word ? " " : " %", out);
    for (const unsigned char *at = (const unsigned char *)word; *at; at++)
        fprintf(out, *at <= ' ' || *at == '%' || *at >= 0x7f ? "%%%02X" : "%c", *at);
}

static char *unescape(char *word)
{
    char *to = word;
    for (const char *from = strcmp(word, "%") ? word : ""; *from; to++) {
        if (*from == '%') {
            *to = (char)strtol((char[]){from[1], from[2], 0}, NULL, 16);
            from += 3;
        } else {
            *to = *from++;
        }
    }
    *to = 0;
    return word;
}

static char **split(char *line)
{
    char **words = must(calloc(strlen(line) / 2 + 2, sizeof *words));
    for (size_t count = 0; line; count++)
        words[count] = unescape(strsep(&line, " "));
    return words;
}

static void answer(const struct actor *actor, char *command)
{
    char **words = split(command);
    char *results = NULL;
    size_t size = 0;
    FILE *out = must(open_memstream(&results, &size));
    dlock_error error = {0};
    int code = perform(words, out, &error);
    if (code)
        put_word(out, error.message);
    fclose(out);
    free(words);
    free(command);
    const char *outcome = code == RUNNER_ERROR ? "ERROR" : dlock_code_name(code);
    unanswered--;
    printf("%s %s%s\n", actor->name, code ? outcome : "ok", results);
    free(results);
}

static void *act(void *argument)
{
    struct actor *actor = argument;
    for (;;)
        if (sem_wait(&actor->has_command) == 0)
            answer(actor, actor->command);
    return NULL;
}

static struct actor *actor_named(const char *name)
{
    for (struct actor *actor = actors; actor; actor = actor->next)
        if (strcmp(actor->name, name) == 0)
            return actor;
    struct actor *actor = must(calloc(1, sizeof *actor));
    actor->name = must(strdup(name));
    sem_init(&actor->has_command, 0, 0);
    actor->next = actors;
    actors = actor;
    pthread_t thread;
    if (pthread_create(&thread, NULL, act, actor) || pthread_detach(thread))
        _exit(2);
    return actor;
}

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    char *line = NULL;
    size_t size = 0;
    while (getline(&line, &size, stdin) > 0) {
        line[strcspn(line, "\n")] = 0;
        char *command = line;
        struct actor *actor = actor_named(strsep(&command, " "));
        unanswered++;
        actor->command = must(strdup(command ? command : ""));
        sem_post(&actor->has_command);
    }
    free(line);
    if (unanswered || !tidy_up())
        _exit(0);
    return 0;
}
