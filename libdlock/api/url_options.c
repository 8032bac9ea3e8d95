/* The options in a URL's query. */
#include "api/url.h"
#include "core/bounds.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define DEFAULT_LEASE (10 * SECOND)
#define NAMESPACE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:"

enum {
    FOR_SENTINEL = 1 << SCHEME_SENTINEL,
    FOR_PRIMARY = 1 << SCHEME_REDIS | FOR_SENTINEL,
    FOR_REDIS = FOR_PRIMARY | 1 << SCHEME_REDLOCK,
    FOR_ZK = 1 << SCHEME_ZK,
    FOR_SERVERS = FOR_REDIS | FOR_ZK,
    FOR_BACKENDS = FOR_SERVERS | 1 << SCHEME_LOCAL
};

enum option {
    LEASE,
    MAX_LEASE,
    NAMESPACE,
    LAYOUT,
    FAILOVER,
    PASSWORD_FILE,
    TLS,
    TLS_CA_FILE,
    TLS_CERT_FILE,
    TLS_KEY_FILE,
    TLS_SERVER_NAME,
    SENTINEL_USER,
    SENTINEL_PASSWORD,
    SENTINEL_PASSWORD_FILE,
    OPTION_COUNT
};

static const struct {
    const char *name;
    unsigned schemes;
    bool quoted; /* Messages repeat its value. */
} options[OPTION_COUNT] = {
    [LEASE] = {"lease", FOR_BACKENDS, true},
    [MAX_LEASE] = {"max_lease", FOR_REDIS | 1 << SCHEME_LOCAL, true},
    [NAMESPACE] = {"namespace", FOR_BACKENDS, false},
    [LAYOUT] = {"layout", FOR_SERVERS, true},
    [FAILOVER] = {"failover", FOR_REDIS, true},
    [PASSWORD_FILE] = {"password_file", FOR_SERVERS, false},
    [TLS] = {"tls", FOR_REDIS, true},
    [TLS_CA_FILE] = {"tls_ca_file", FOR_REDIS, false},
    [TLS_CERT_FILE] = {"tls_cert_file", FOR_REDIS, false},
    [TLS_KEY_FILE] = {"tls_key_file", FOR_REDIS, false},
    [TLS_SERVER_NAME] = {"tls_server_name", FOR_REDIS, false},
    [SENTINEL_USER] = {"sentinel_user", FOR_SENTINEL, false},
    [SENTINEL_PASSWORD] = {"sentinel_password", FOR_SENTINEL, false},
    [SENTINEL_PASSWORD_FILE] = {"sentinel_password_file", FOR_SENTINEL, false},
};

static const struct {
    const char *name;
    enum layout layout;
    unsigned schemes;
} layouts[] = {
    {"table", LAYOUT_OWN, FOR_PRIMARY},
    {"plain", LAYOUT_PLAIN, FOR_PRIMARY},
    {"plain", LAYOUT_OWN, 1 << SCHEME_REDLOCK},
    {"redisson", LAYOUT_REDISSON, FOR_PRIMARY},
    {"table+plain", LAYOUT_TABLE_PLAIN, FOR_PRIMARY},
    {"table+redisson", LAYOUT_TABLE_REDISSON, FOR_PRIMARY},
    {"dlock", LAYOUT_OWN, FOR_ZK},
    {"curator", LAYOUT_CURATOR, FOR_ZK},
    {"kazoo", LAYOUT_KAZOO, FOR_ZK},
};

enum { LAYOUT_COUNT = sizeof layouts / sizeof layouts[0], CHOICES_SIZE = 256 };

static size_t find_option(const char *name, size_t size)
{
    size_t i = 0;
    while (i < OPTION_COUNT &&
           (strlen(options[i].name) != size || strncasecmp(options[i].name, name, size) != 0))
        i++;
    return i;
}

bool url_starts_with_option(const char *text)
{
    size_t size = strcspn(text, "=");
    return text[size] && find_option(text, size) < OPTION_COUNT;
}

static void add_choice(char *choices, const char *name)
{
    size_t used = strlen(choices);
    (void)snprintf(choices + used, CHOICES_SIZE - used, "%s%s", used ? ", " : "", name);
}

static int refuse_option(const struct address *address, const char *name, bool known, bool quotable,
                         dlock_error *error)
{
    char choices[CHOICES_SIZE] = "";
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (options[i].schemes & 1U << address->scheme)
            add_choice(choices, options[i].name);
    if (!*choices)
        return error_set(error, DLOCK_INVALID,
                         "an agent's URL takes no options: put them in the agent's --backend URL");
    if (known)
        return error_set(error, DLOCK_UNSUPPORTED,
                         "this back end does not support the option %s: its options are %s", name,
                         choices);
    return error_set(error, DLOCK_INVALID,
                     "the URL has an unknown option%s%.40s%s: the options are %s",
                     quotable ? " '" : "", quotable ? name : "", quotable ? "'" : "", choices);
}

static int collect(const char **values, const struct address *address, char *query,
                   dlock_error *error)
{
    for (char *name; (name = strsep(&query, "&"));) {
        char *value = name;
        name = url_trim(strsep(&value, "="));
        if (!*name && !value)
            continue;
        size_t i = find_option(name, strlen(name));
        /* What follows a password may be the rest of it, after an unescaped '&' or '?'. */
        bool quotable = value && !values[SENTINEL_PASSWORD] && !strchr(name, '@');
        if (i == OPTION_COUNT || !(options[i].schemes & 1U << address->scheme))
            return refuse_option(address, name, i < OPTION_COUNT, quotable, error);
        if (values[i] || !value || !*(value = url_trim(value)))
            return error_set(error, DLOCK_INVALID, "the URL's option %s %s: give it one value",
                             options[i].name, values[i] ? "is repeated" : "is empty");
        if (options[i].quoted && strchr(value, '@'))
            return error_set(error, DLOCK_INVALID,
                             "the URL's %s has an '@': in a password, write ? as %%3F",
                             options[i].name);
        if (url_decode(value, options[i].name, error))
            return DLOCK_INVALID;
        values[i] = value;
    }
    return DLOCK_OK;
}

static int read_lease(uint64_t *lease, const char *const *values, enum option option,
                      dlock_error *error)
{
    uint64_t ms = 0;
    dlock_error cause;
    if (!values[option])
        return DLOCK_OK;
    if (dlock_duration_parse(&ms, values[option], &cause))
        return error_set(error, DLOCK_INVALID, "the URL's %s: %s", options[option].name,
                         cause.message);
    *lease = ms * MILLISECOND;
    if (*lease < LEASE_MIN || *lease > LEASE_MAX)
        return error_set(error, DLOCK_INVALID,
                         "%s=%.40s is out of range: give 500ms to 1h (a bare number is seconds)",
                         options[option].name, values[option]);
    return DLOCK_OK;
}

static int read_leases(struct address *address, const char *const *values, dlock_error *error)
{
    address->lease_us = DEFAULT_LEASE;
    if (read_lease(&address->lease_us, values, LEASE, error))
        return DLOCK_INVALID;
    address->max_lease_us = address->lease_us;
    if (read_lease(&address->max_lease_us, values, MAX_LEASE, error))
        return DLOCK_INVALID;
    if (address->max_lease_us < address->lease_us)
        return error_set(error, DLOCK_INVALID,
                         "max_lease is shorter than lease: make it the fleet's longest lease");
    return DLOCK_OK;
}

static int read_layout(struct address *address, const char *value, dlock_error *error)
{
    char choices[CHOICES_SIZE] = "";
    bool known = false;
    for (size_t i = 0; value && i < LAYOUT_COUNT; i++) {
        bool matches = strcasecmp(layouts[i].name, value) == 0;
        known |= matches;
        if (!(layouts[i].schemes & 1U << address->scheme))
            continue;
        if (matches) {
            address->layout = layouts[i].layout;
            return DLOCK_OK;
        }
        add_choice(choices, layouts[i].name);
    }
    return value
               ? error_set(error, known ? DLOCK_UNSUPPORTED : DLOCK_INVALID,
                           "this back end has no layout '%.40s': choose one of %s", value, choices)
               : DLOCK_OK;
}

static int read_choice(bool *chosen, const char *const *values, enum option option, const char *no,
                       const char *yes, dlock_error *error)
{
    const char *value = values[option];
    if (value && strcasecmp(value, no) != 0 && strcasecmp(value, yes) != 0)
        return error_set(error, DLOCK_INVALID, "%s=%.40s is not known: write %s or %s",
                         options[option].name, value, no, yes);
    if (value)
        *chosen = strcasecmp(value, yes) == 0;
    return DLOCK_OK;
}

static int read_tls(struct address *address, const char *const *values, bool *tls,
                    dlock_error *error)
{
    bool required = *tls;
    if (read_choice(tls, values, TLS, "off", "on", error))
        return DLOCK_INVALID;
    address->tls = (struct io_tls){values[TLS_CA_FILE], values[TLS_CERT_FILE], values[TLS_KEY_FILE],
                                   values[TLS_SERVER_NAME]};
    if (required && !*tls)
        return error_set(error, DLOCK_INVALID, "rediss:// and tls=off disagree: remove one");
    for (size_t i = TLS_CA_FILE; i <= TLS_SERVER_NAME; i++)
        if (values[i] && !*tls)
            return error_set(error, DLOCK_INVALID,
                             "%s is set but TLS is off: use rediss:// or tls=on", options[i].name);
    if (values[TLS_KEY_FILE] && !values[TLS_CERT_FILE])
        return error_set(error, DLOCK_INVALID,
                         "tls_key_file needs its certificate: add tls_cert_file");
    return DLOCK_OK;
}

static int check_credentials(const struct credentials *credentials, const char *prefix,
                             dlock_error *error)
{
    if (credentials->password && credentials->password_file)
        return error_set(error, DLOCK_INVALID,
                         "the URL has both a %spassword and %spassword_file: remove one", prefix,
                         prefix);
    if (credentials->user && !credentials->password && !credentials->password_file)
        return error_set(error, DLOCK_INVALID,
                         "the URL has a user but no password: write user:password@host, "
                         ":password@host, or add %spassword_file",
                         prefix);
    return DLOCK_OK;
}

int url_read_options(struct address *address, char *query, bool *tls, dlock_error *error)
{
    const char *values[OPTION_COUNT] = {0};
    int code = collect(values, address, query, error);
    if (code || (code = read_layout(address, values[LAYOUT], error)))
        return code;
    address->server.password_file = values[PASSWORD_FILE];
    address->sentinel = (struct credentials){values[SENTINEL_USER], values[SENTINEL_PASSWORD],
                                             values[SENTINEL_PASSWORD_FILE]};
    address->namespace = values[NAMESPACE] ? values[NAMESPACE] : "dlock";
    size_t size = strspn(address->namespace, NAMESPACE_CHARACTERS);
    if (size == 0 || size > 64 || address->namespace[size] || *address->namespace == '.')
        return error_set(error, DLOCK_INVALID,
                         "a namespace is 1 to 64 letters, digits, '-', '_', ':' and '.', and does "
                         "not start with '.'");
    if (read_leases(address, values, error) || read_tls(address, values, tls, error) ||
        read_choice(&address->unsafe_failover, values, FAILOVER, "safe", "unsafe", error) ||
        check_credentials(&address->server, "", error) ||
        check_credentials(&address->sentinel, "sentinel_", error))
        return DLOCK_INVALID;
    bool bare_keys = address->layout == LAYOUT_PLAIN || address->layout == LAYOUT_REDISSON;
    if (bare_keys && (values[MAX_LEASE] || (values[FAILOVER] && !address->unsafe_failover)))
        return error_set(error, DLOCK_UNSUPPORTED,
                         "layout=%s has no grace period after a failover: leave out max_lease= and "
                         "failover=safe, or use the default layout or Redlock",
                         values[LAYOUT]);
    return DLOCK_OK;
}
