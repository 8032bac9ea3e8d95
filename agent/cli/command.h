/* What a subcommand is, and how it reads its arguments. Bad usage ends the process with status 64.
 */
#ifndef DLOCK_CLI_COMMAND_H
#define DLOCK_CLI_COMMAND_H

#include <getopt.h>
#include <stdint.h>

/* A flag's key is its letter, or from FLAG_LONG_ONLY up if it has none. */
enum { FLAG_END = -1, FLAG_OPERAND = 1, FLAG_LONG_ONLY = 256 };

struct flag {
    const char *name;
    int key;
    const char *value; /* What --help calls its value; NULL if it takes none. */
    const char *help;  /* NULL hides it. */
};

struct arguments;

struct command {
    const char *name;
    const char *summary;
    const char *usage;
    const struct flag *flags; /* Ends with a zeroed one. */
    const char *details;
    int (*run)(struct arguments *arguments); /* Returns the exit status. */
};

extern const struct command agent_command, run_command, status_command, watch_command,
    break_command, doctor_command, ping_command;

enum { FLAGS_MAX = 32 };

struct arguments {
    const struct command *command;
    int count;
    char **words;
    char label[48];  /* Where the latest value came from, for messages. */
    char *value;     /* The latest flag's value, or the latest operand. */
    bool past_flags; /* "--" has been read. */
    struct option options[FLAGS_MAX];
    char letters[2 * FLAGS_MAX];
};

/* `words` begins with the command's name. */
void arguments_init(struct arguments *arguments, const struct command *command, int count,
                    char **words);

/* The next flag's key, FLAG_OPERAND or FLAG_END. Answers --help and --version itself. */
int arguments_next(struct arguments *arguments);

/* The words from the latest operand on. */
char **arguments_rest(const struct arguments *arguments);

/* Keeps the latest operand in `operand`, unless that already has one or is NULL. */
void arguments_take_operand(const struct arguments *arguments, const char **operand);

/* The latest value, read as a whole number in a range, or as a duration. */
uint64_t arguments_number(const struct arguments *arguments, uint64_t least, uint64_t most);
uint64_t arguments_duration_ms(const struct arguments *arguments);

/* A copy of the latest value, a URL. Its passwords are wiped from what `ps` shows. */
char *arguments_secret(const struct arguments *arguments);

[[noreturn]] void usage_error(const struct arguments *arguments, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void command_print_help(const struct command *command);

#endif
