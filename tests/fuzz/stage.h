/* The world of a fuzz target: io.h with no thread or socket, and an input that is a script for it.
 *
 * The input is cut at each "\n--". A piece's first byte says what to do with the rest. */
#ifndef DLOCK_FUZZ_STAGE_H
#define DLOCK_FUZZ_STAGE_H

#include "api/service.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct io *stage_open(void);

/* Aborts if a timer, task or connection is left. */
void stage_close(struct io *io);

/* False at the end of the script. */
bool stage_next(struct span *script, char *action, struct span *rest);

/* Does the actions that all targets share, and ends the turn:
 *   0 to 7  that connection receives the bytes     a to h  it breaks
 *   t       10 ms pass for each byte               T       a second does */
void stage_play(struct io *io, char action, struct span rest);

/* Puts a frame's header before the body. */
void stage_frame(struct buffer *out, struct span body);

#endif
