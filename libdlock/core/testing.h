/* cmocka, and what it needs before it. */
#ifndef DLOCK_CORE_TESTING_H
#define DLOCK_CORE_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define assert_mentions(text, part)                                 \
    do {                                                            \
        if (!strstr((text), (part)))                                \
            fail_msg("'%s' does not mention '%s'", (text), (part)); \
    } while (0)

#endif
