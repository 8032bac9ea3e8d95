#include "api/url.h"

#include "core/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/un.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define HOST_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_."
#define ESCAPE_ADVICE "in a password, write % as %25, / as %2F, ? as %3F and @ as %40"

static const struct scheme_name {
    const char *name;
    enum scheme scheme;
    bool tls;
    uint16_t port;
} schemes[] = {
    {"unix", SCHEME_UNIX, false, 0},
    {"local", SCHEME_LOCAL, false, 0},
    {"redis", SCHEME_REDIS, false, 6379},
    {"rediss", SCHEME_REDIS, true, 6379},
    {"redis+sentinel", SCHEME_SENTINEL, false, 26379},
    {"rediss+sentinel", SCHEME_SENTINEL, true, 26379},
    {"redlock", SCHEME_REDLOCK, false, 6379},
    {"zk", SCHEME_ZK, false, 2181},
};

/* The address points into `text`: the URL, cut up in place, and then its display form. */
struct parsed {
    struct address address;
    size_t size;
    char text[];
};

char *url_trim(char *text)
{
    text += strspn(text, SPACES);
    size_t size = strlen(text);
    while (size > 0 && strchr(SPACES, text[size - 1]))
        text[--size] = '\0';
    return text;
}

int url_decode(char *text, const char *what, dlock_error *error)
{
    char *out = text;
    for (const char *at = text; *at; out++) {
        if (*at != '%') {
            *out = *at++;
            continue;
        }
        long byte =
            strspn(at + 1, HEX_DIGITS) >= 2 ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : 0;
        if (byte == 0)
            return error_set(error, DLOCK_INVALID,
                             "the URL's %s has a %% that starts no escape: write it as %%25", what);
        *out = (char)byte;
        at += 3;
    }
    *out = '\0';
    return DLOCK_OK;
}

/* Ends `text` at the separator, and returns what followed; NULL if there is none. */
static char *cut(char *text, char separator)
{
    char *at = strchr(text, separator);
    if (at)
        *at++ = '\0';
    return at;
}

/* People paste passwords unescaped, so the credentials end at the last '@' before the options. */
static char *credentials_end(char *text)
{
    char *end = NULL;
    for (char *at = text; *at && !(*at == '?' && url_starts_with_option(at + 1)); at++)
        if (*at == '@')
            end = at;
    return end;
}

static int read_credentials(struct address *address, char *text, dlock_error *error)
{
    char *password = cut(text, ':');
    if (!password)
        password = text + strlen(text);
    if (url_decode(text, "user", error) || url_decode(password, "password", error))
        return DLOCK_INVALID;
    if (strlen(password) >= PASSWORD_SIZE_MAX)
        return error_set(error, DLOCK_INVALID, "the password has more than %d bytes",
                         PASSWORD_SIZE_MAX - 1);
    address->server.user = *text ? text : NULL;
    address->server.password = *password ? password : NULL;
    return DLOCK_OK;
}

static bool read_number(const char *text, unsigned long most, unsigned long *number)
{
    size_t size = strspn(text, DIGITS);
    *number = strtoul(text, NULL, 10);
    return size > 0 && !text[size] && *number <= most;
}

static int read_host(struct io_endpoint *endpoint, char *text, dlock_error *error)
{
    char *port;
    bool well_formed;
    if (*text == '[') {
        char *after = cut(++text, ']');
        port = after && *after == ':' ? after + 1 : NULL;
        well_formed = after && (port || !*after) && strchr(text, ':') &&
                      !text[strspn(text, HOST_CHARACTERS ":%")] && !url_decode(text, "host", NULL);
    } else {
        port = cut(text, ':');
        well_formed = *text && !text[strspn(text, HOST_CHARACTERS)] && !(port && strchr(port, ':'));
    }
    if (!well_formed || strlen(text) > 253)
        return error_set(error, DLOCK_INVALID,
                         "a host in the URL is missing or malformed: write host:port, with an IPv6 "
                         "address in brackets; %s",
                         ESCAPE_ADVICE);
    unsigned long number = endpoint->port;
    if (port && (!read_number(port, UINT16_MAX, &number) || number == 0))
        return error_set(error, DLOCK_INVALID,
                         "a port in the URL is not a number from 1 to 65535: write "
                         "[user:password@]host:port; %s",
                         ESCAPE_ADVICE);
    endpoint->host = text;
    endpoint->port = (uint16_t)number;
    return DLOCK_OK;
}

static int read_hosts(struct address *address, char *text, struct io_endpoint blank,
                      dlock_error *error)
{
    for (char *rest; text; text = rest) {
        rest = cut(text, ',');
        if (address->host_count == ADDRESS_HOSTS_MAX)
            return error_set(error, DLOCK_INVALID,
                             "the URL has more than %d hosts: a few are enough", ADDRESS_HOSTS_MAX);
        struct io_endpoint endpoint = blank;
        if (read_host(&endpoint, url_trim(text), error))
            return DLOCK_INVALID;
        for (size_t i = 0; i < address->host_count; i++)
            if (address->hosts[i].port == endpoint.port &&
                strcasecmp(address->hosts[i].host, endpoint.host) == 0)
                return error_set(error, DLOCK_INVALID,
                                 "the server %s:%u is repeated in the URL: name each one once",
                                 endpoint.host, endpoint.port);
        address->hosts[address->host_count++] = endpoint;
    }
    if (address->scheme == SCHEME_REDLOCK &&
        (address->host_count < 3 || address->host_count % 2 == 0))
        return error_set(error, DLOCK_INVALID,
                         "Redlock needs an odd number of independent servers, such as 3 or 5, and "
                         "the URL has %zu",
                         address->host_count);
    return DLOCK_OK;
}

/* `path` starts with its slash, or is empty. */
static int read_path(struct address *address, char *path, dlock_error *error)
{
    for (size_t size = strlen(path); size > 0 && path[size - 1] == '/';)
        path[--size] = '\0';
    if (address->scheme == SCHEME_ZK) {
        address->path = *path ? path : NULL;
        return url_decode(path, "path", error);
    }
    char *database = *path ? path + 1 : NULL;
    if (address->scheme == SCHEME_SENTINEL) {
        if (!database)
            return error_set(
                error, DLOCK_INVALID,
                "the URL does not name the primary: write redis+sentinel://hosts/NAME");
        char *name = database;
        database = cut(name, '/');
        address->path = name;
        if (url_decode(name, "path", error))
            return DLOCK_INVALID;
    }
    unsigned long number = 0;
    if (database && !read_number(database, INT32_MAX, &number))
        return error_set(error, DLOCK_INVALID,
                         "the URL's path is not a database number: write /0, or leave it out; %s",
                         ESCAPE_ADVICE);
    address->database = (unsigned)number;
    return DLOCK_OK;
}

static int read_socket(struct address *address, char *path, dlock_error *error)
{
    if (url_decode(path, "path", error))
        return DLOCK_INVALID;
    if (!*path)
        return error_set(error, DLOCK_INVALID, "the URL names no socket: write unix://%s",
                         DLOCK_DEFAULT_SOCKET);
    if (strlen(path) >= sizeof((struct sockaddr_un){0}).sun_path)
        return error_set(error, DLOCK_INVALID,
                         "the socket's path is too long: a Unix socket's has at most 107 bytes");
    address->path = path;
    return DLOCK_OK;
}

static int read_server(struct address *address, char *text, const struct scheme_name *scheme,
                       bool tls, dlock_error *error)
{
    /* The hosts move back a byte, over the end of what precedes them, to leave the path its slash.
     */
    size_t size = strcspn(text, "/");
    char *hosts = memmove(text - 1, text, size);
    hosts[size] = '\0';
    struct io_endpoint blank = {.port = scheme->port, .tls = tls ? &address->tls : NULL};
    int code = read_hosts(address, hosts, blank, error);
    return code ? code : read_path(address, text + size, error);
}

static int read_after_scheme(struct address *address, char *text, const struct scheme_name *scheme,
                             char *display, dlock_error *error)
{
    char *at_sign = scheme->port ? credentials_end(text) : NULL;
    if (at_sign) {
        char *credentials = memmove(text - 1, text, (size_t)(at_sign - text));
        at_sign[-1] = '\0';
        text = at_sign + 1;
        if (read_credentials(address, credentials, error))
            return DLOCK_INVALID;
    }
    char *query = cut(text, '?');
    stpcpy(stpcpy(stpcpy(display, scheme->name), "://"), text);
    address->display = display;
    address->scheme = scheme->scheme;
    bool tls = scheme->tls;
    int code = url_read_options(address, query, &tls, error);
    if (code)
        return code;
    if (scheme->scheme == SCHEME_UNIX)
        return read_socket(address, text, error);
    if (scheme->scheme != SCHEME_LOCAL)
        return read_server(address, url_trim(text), scheme, tls, error);
    if (text[strspn(text, "/")])
        return error_set(error, DLOCK_INVALID, "local:// takes no host or path: write just that");
    return DLOCK_OK;
}

static int read_url(struct address *address, char *text, char *display, dlock_error *error)
{
    size_t size = strcspn(text, ":");
    for (size_t i = 0; i < sizeof schemes / sizeof schemes[0]; i++)
        if (strlen(schemes[i].name) == size && strncasecmp(text, schemes[i].name, size) == 0 &&
            strncmp(text + size, "://", 3) == 0)
            return read_after_scheme(address, text + size + 3, &schemes[i], display, error);
    if (*text == '/' && !strchr(text, '@'))
        return error_set(error, DLOCK_INVALID, "that is a path, not a URL: write unix://%.200s",
                         text);
    return error_set(error, DLOCK_INVALID,
                     "the URL has no known scheme: start it with unix://, redis://, rediss://, "
                     "redis+sentinel://, rediss+sentinel://, redlock://, zk:// or local://");
}

int url_parse(struct address **address, const char *url, dlock_error *error)
{
    size_t size = strlen(url) + 1;
    if (size > URL_SIZE_MAX)
        return error_set(error, DLOCK_INVALID, "the URL has more than %d bytes", URL_SIZE_MAX - 1);
    struct parsed *parsed = calloc(1, sizeof *parsed + 2 * size);
    if (!parsed)
        return error_no_memory(error);
    parsed->size = 2 * size;
    char *text = url_trim(memcpy(parsed->text, url, size));
    int code = read_url(&parsed->address, text, parsed->text + size, error);
    if (code)
        url_free(&parsed->address);
    else
        *address = &parsed->address;
    return code;
}

void url_free(struct address *address)
{
    struct parsed *parsed = (struct parsed *)address;
    if (parsed)
        explicit_bzero(parsed->text, parsed->size);
    free(parsed);
}
