/* Preloaded in place of DNS. A name that ends in ".test" resolves to loopback, at the port written
 * in the file of that name under $RESOLVER_FOLDER, or not at all if there is no such file. */
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    __typeof__(getaddrinfo) *real = (__typeof__(getaddrinfo) *)dlsym(RTLD_NEXT, "getaddrinfo");
    const char *suffix = name ? strrchr(name, '.') : NULL;
    if (!suffix || strcmp(suffix, ".test") != 0)
        return real(name, service, hints, found);

    char path[4096];
    char port[16];
    snprintf(path, sizeof path, "%s/%s", getenv("RESOLVER_FOLDER"), name);
    FILE *file = fopen(path, "re");
    if (!file)
        return EAI_NONAME;
    const char *line = fgets(port, sizeof port, file);
    fclose(file);
    return line ? real("127.0.0.1", port, hints, found) : EAI_NONAME;
}
