/* URLs and durations. */
#include "api/url.h"
#include "stage.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct address *address = NULL;
    dlock_error error;
    uint64_t ms;
    if (dlock_duration_parse(&ms, text, &error) && !text_valid(span_of(error.message)))
        abort();
    if (url_parse(&address, text, &error)) {
        if (!text_valid(span_of(error.message)))
            abort();
    } else if (address->host_count > 0 && (!*address->hosts[0].host || !address->hosts[0].port)) {
        abort();
    }
    url_free(address);
    free(text);
    return 0;
}
