/* Reading a URL. No message quotes a part of it that might be a password. */
#ifndef DLOCK_API_URL_H
#define DLOCK_API_URL_H

#include "backends/address.h"

enum { URL_SIZE_MAX = 8192 };

int url_parse(struct address **address, const char *url, dlock_error *error);
void url_free(struct address *address);

/* For url.c: reads the query in place, and fills in the defaults. `tls` is what the scheme asks
 * for, and becomes what the whole URL does. */
int url_read_options(struct address *address, char *query, bool *tls, dlock_error *error);

/* Whether the text begins with a known option and '='. */
bool url_starts_with_option(const char *text);

/* Undoes percent-escapes in place. `what` names the part for a message. */
int url_decode(char *text, const char *what, dlock_error *error);

/* Cuts white space off both ends, in place. */
char *url_trim(char *text);

#endif
