/* What connections need of the loop. */
#ifndef DLOCK_IO_LOOP_H
#define DLOCK_IO_LOOP_H

#include "io/io.h"

#include <uv.h>

uv_loop_t *io_uv(struct io *io);

/* Sets the agenda's time, firing no timer. */
void io_read_clock(struct io *io);

#endif
