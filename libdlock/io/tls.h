/* The client's side of TLS, between two runs of bytes. It does no I/O but to read certificates. */
#ifndef DLOCK_IO_TLS_H
#define DLOCK_IO_TLS_H

#include "core/buffer.h"
#include "io/io.h"

struct tls;

int tls_new(struct tls **tls, const struct io_tls *files, const char *host, dlock_error *error);
void tls_free(struct tls *tls);

/* Takes bytes from the network, which may be none to begin. Appends what they decrypt to, and what
 * must be sent in answer. */
int tls_receive(struct tls *tls, const char *bytes, size_t size, struct buffer *plain,
                struct buffer *wire, dlock_error *error);

bool tls_established(const struct tls *tls);

/* Encrypts and empties `plain`. */
void tls_send(struct tls *tls, struct buffer *plain, struct buffer *wire);

#endif
