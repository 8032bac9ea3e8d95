/* Redis's protocol, from the server's side. */
#ifndef SIMULATION_RESP_H
#define SIMULATION_RESP_H

#include "core/buffer.h"
#include "core/text.h"

#include <stdint.h>

enum { RESP_WORDS_MAX = 256 };

void resp_head(struct buffer *out, char type, int64_t number);
void resp_text(struct buffer *out, struct span text);

/* An array of the words, which single spaces divide. */
void resp_words(struct buffer *out, const char *words);

/* False if the command has not arrived whole. */
bool resp_read_command(struct span *rest, struct span *words, size_t *count);

#endif
