/* The dlock program: picks the subcommand. */
#include "cli/command.h"
#include "cli/output.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

static const struct command *const commands[] = {
    &agent_command, &run_command,    &status_command, &watch_command,
    &break_command, &doctor_command, &ping_command,   NULL};

static void print_overview(FILE *out)
{
    fputs("Usage: dlock COMMAND [OPTION]...\n\n"
          "Distributed locks on Redis or ZooKeeper.\n\nCommands:\n",
          out);
    for (size_t i = 0; commands[i]; i++)
        fprintf(out, "  %-8s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\nFor example:\n"
          "  dlock agent --backend redis://localhost &\n"
          "  dlock run backup -- ./backup.sh\n\n"
          "'dlock COMMAND --help' lists a command's options; 'dlock --version' the version.\n",
          out);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; commands[i]; i++) {
        if (strcasecmp(name, commands[i]->name) == 0)
            return commands[i];
    }
    return NULL;
}

/* A socket must not take a closed stream's number. A command that is run still finds it closed. */
static void occupy_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY | O_CLOEXEC);
    }
}

static int dispatch(int count, char **words)
{
    const struct command *command = find_command(words[0]);
    if (command) {
        struct arguments arguments;
        arguments_init(&arguments, command, count, words);
        return command->run(&arguments);
    }
    if (!strcmp(words[0], "--version") || !strcmp(words[0], "-V") || !strcmp(words[0], "version")) {
        print_version();
        return EX_OK;
    }
    if (!strcmp(words[0], "--help") || !strcmp(words[0], "-h") || !strcmp(words[0], "help")) {
        command = count > 1 ? find_command(words[1]) : NULL;
        command ? command_print_help(command) : print_overview(stdout);
        return EX_OK;
    }
    complain("%s is not a command%s\nSee 'dlock --help'.", quoted(words[0]),
             words[0][0] == '-' ? ": options go after the command" : "");
    return EX_USAGE;
}

int main(int count, char **words)
{
    occupy_closed_streams();
    if (count < 2) {
        print_overview(stderr);
        return EX_USAGE;
    }
    return output_finish(dispatch(count - 1, words + 1));
}
