#include "cli/command.h"

#include "cli/output.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

static const struct flag common_flags[] = {
    {"help", 'h', NULL, "show this help"}, {"version", 'V', NULL, "show the version"}, {0}};

static void print_flags(const struct flag *flags)
{
    for (const struct flag *flag = flags; flag->name; flag++) {
        if (!flag->help)
            continue;
        char letter[4] = "", spelling[48];
        if (flag->key < FLAG_LONG_ONLY)
            snprintf(letter, sizeof letter, "-%c,", flag->key);
        snprintf(spelling, sizeof spelling, "%s %s", flag->name, flag->value ? flag->value : "");
        printf("  %-3s --%-24s%s\n", letter, spelling, flag->help);
    }
}

void command_print_help(const struct command *command)
{
    printf("Usage: dlock %s %s\n\n%s.\n\nOptions:\n", command->name, command->usage,
           command->summary);
    print_flags(command->flags);
    print_flags(common_flags);
    printf("\n%s", command->details);
}

void usage_error(const struct arguments *arguments, const char *format, ...)
{
    char text[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    const char *name = arguments->command->name;
    fprintf(stderr, "dlock %s: %s\nSee 'dlock %s --help'.\n", name, text, name);
    exit(EX_USAGE);
}

void arguments_init(struct arguments *arguments, const struct command *command, int count,
                    char **words)
{
    /* Operands come back in their places, and a missing value is told from an unknown flag. */
    *arguments = (struct arguments){command, count, words, .letters = "-:"};
    struct option *option = arguments->options;
    char *letter = strchr(arguments->letters, '\0');
    const struct flag *lists[] = {command->flags, common_flags};
    for (size_t i = 0; i < 2; i++) {
        for (const struct flag *flag = lists[i]; flag->name; flag++) {
            *option++ = (struct option){flag->name, flag->value != NULL, NULL, flag->key};
            if (flag->key < FLAG_LONG_ONLY)
                letter += sprintf(letter, "%c%s", flag->key, flag->value ? ":" : "");
        }
    }
}

static bool label_flag(struct arguments *arguments, int key)
{
    for (const struct option *option = arguments->options; option->name; option++) {
        if (option->val == key) {
            snprintf(arguments->label, sizeof arguments->label, "--%s", option->name);
            return true;
        }
    }
    return false;
}

[[noreturn]] static void refuse_flag(struct arguments *arguments, bool lacks_value)
{
    if (label_flag(arguments, optopt))
        usage_error(arguments, "%s %s", arguments->label,
                    lacks_value ? "needs a value" : "takes no value");
    char letter[] = {'-', (char)optopt, '\0'};
    char *word = optopt ? letter : arguments->words[optind - 1];
    word[strcspn(word, "=")] = '\0';
    usage_error(arguments, "unknown option %s", quoted(word));
}

int arguments_next(struct arguments *arguments)
{
    if (!arguments->past_flags) {
        int key = getopt_long(arguments->count, arguments->words, arguments->letters,
                              arguments->options, NULL);
        if (key == '?' || key == ':')
            refuse_flag(arguments, key == ':');
        if (key == 'h' || key == 'V') {
            key == 'h' ? command_print_help(arguments->command) : print_version();
            exit(output_finish(EX_OK));
        }
        if (key != FLAG_END) {
            label_flag(arguments, key);
            arguments->value = optarg;
            return key;
        }
        arguments->past_flags = true;
    }
    if (optind >= arguments->count)
        return FLAG_END;
    arguments->value = arguments->words[optind++];
    return FLAG_OPERAND;
}

char **arguments_rest(const struct arguments *arguments)
{
    return arguments->words + optind - 1;
}

void arguments_take_operand(const struct arguments *arguments, const char **operand)
{
    if (!operand || *operand)
        usage_error(arguments, "unexpected argument %s", quoted(arguments->value));
    *operand = arguments->value;
}

uint64_t arguments_number(const struct arguments *arguments, uint64_t least, uint64_t most)
{
    const char *digits = arguments->value + strspn(arguments->value, WHITESPACE);
    char *end;
    errno = 0;
    uint64_t number = strtoull(digits, &end, 10);
    if (!isdigit((unsigned char)*digits) || end[strspn(end, WHITESPACE)] || errno ||
        number < least || number > most)
        usage_error(arguments, "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not %s",
                    arguments->label, least, most, quoted(arguments->value));
    return number;
}

uint64_t arguments_duration_ms(const struct arguments *arguments)
{
    uint64_t ms;
    dlock_error error;
    if (dlock_duration_parse(&ms, arguments->value, &error) != 0)
        usage_error(arguments, "%s: %s", arguments->label, error.message);
    return ms;
}

char *arguments_secret(const struct arguments *arguments)
{
    char *copy = allocated(strdup(arguments->value));
    mask_passwords(arguments->value);
    return copy;
}
