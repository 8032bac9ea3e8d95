/* Building a command, word by word. Running out of memory is sticky, and ends the connection that
 * the command is sent on. */
#ifndef DLOCK_BACKENDS_REDIS_COMMAND_H
#define DLOCK_BACKENDS_REDIS_COMMAND_H

#include "core/buffer.h"
#include "core/text.h"

#include <stdint.h>

enum { DECIMAL_SIZE_MAX = 20, REDIS_SLOTS = 16384 };

/* A zeroed command is empty. Sending empties it and keeps its memory, so keep one and reuse it. */
struct redis_command {
    struct buffer words;
    size_t count;
};

void redis_add(struct redis_command *command, const void *bytes, size_t size);
void redis_add_text(struct redis_command *command, const char *text);
void redis_add_number(struct redis_command *command, uint64_t number);
void redis_command_clear(struct redis_command *command);
void redis_command_free(struct redis_command *command);

/* Writes the digits with no terminator, and returns how many. */
size_t redis_decimal(char out[DECIMAL_SIZE_MAX], uint64_t number);

/* The key's Cluster slot, by its hash tag if it has one. */
unsigned redis_slot(struct span key);

/* The build makes these: see dlock_embed_lua. */
struct redis_script {
    const char *source, *sha1;
};

#endif
