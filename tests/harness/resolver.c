/* Preloaded in place of DNS. A name that ends in ".test" resolves to the "ADDRESS PORT" in the file
 * of that name under $RESOLVER_FOLDER, or not at all if there is no such file. */
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    typeof(getaddrinfo) *real = (typeof(getaddrinfo) *)dlsym(RTLD_NEXT, "getaddrinfo");
    const char *suffix = name ? strrchr(name, '.') : NULL;
    if (!suffix || strcmp(suffix, ".test") != 0 || (hints && hints->ai_flags & AI_NUMERICHOST))
        return real(name, service, hints, found);

    char path[4096];
    char address[64];
    char port[16];
    snprintf(path, sizeof path, "%s/%s", getenv("RESOLVER_FOLDER"), name);
    FILE *file = fopen(path, "re");
    if (!file)
        return EAI_NONAME;
    int fields = fscanf(file, "%63s %15s", address, port);
    fclose(file);
    return fields == 2 ? real(address, port, hints, found) : EAI_NONAME;
}
