/* The conformance runner for the C client: runner.c has the line protocol, verbs.c the commands. */
#ifndef CONFORMANCE_RUNNER_H
#define CONFORMANCE_RUNNER_H

#include <dlock.h>
#include <stdio.h>

/* A failure that is no dlock outcome. */
#define RUNNER_ERROR 1

/* Performs the command in the NULL-terminated `words`, and writes its results to `answer`. */
int perform(char **words, FILE *answer, dlock_error *error);

/* Frees the client and all that it made, so that LeakSanitizer can look. False if a callback still
 * runs. */
bool tidy_up(void);

/* Writes a space and the escaped word. */
void put_word(FILE *out, const char *word);

/* Exits if an allocation failed. */
void *must(void *pointer);

#endif
