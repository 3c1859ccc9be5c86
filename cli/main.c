/* The command line: subcommands, flags and help. */
#include "cli.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const cli_command *const commands[] = {&devices_command, &ops_command,        &eval_command,
                                              &source_command,  &bench_command,      &trace_command,
                                              &cache_command,   &precompile_command, NULL};

const char *flag(const cli_args *args, const char *name, const char *otherwise) {
    for (int i = 0; args->command->flags[i].name; i++)
        if (args->values[i] && !strcmp(args->command->flags[i].name, name)) return args->values[i];
    return otherwise;
}

static void show_help(void) {
    puts("usage: opkiln COMMAND [ARGUMENTS]\n"
         "       opkiln [COMMAND] --help\n"
         "       opkiln --version\n\ncommands:");
    for (int i = 0; commands[i]; i++)
        printf("  %-12s%s\n", commands[i]->name, commands[i]->summary);
    puts("\nexit codes:\n"
         "  0  done\n"
         "  1  the work failed\n"
         "  2  a mistake in the arguments\n"
         "  3  a device, its driver, NVRTC, or a tool that the command needs is missing");
}

static void show_command_help(const cli_command *command) {
    printf("usage: opkiln %s%s%s\n\n%s\n", command->name, command->operands,
           command->flags->name ? " [FLAGS]" : "", command->details);
    if (command->flags->name) puts("\nflags:");
    for (const cli_flag *f = command->flags; f->name; f++)
        printf("  %s %-*s%s\n", f->name, 22 - (int)strlen(f->name), f->value, f->help);
}

static bool asks_for_help(const char *word) {
    return !strcmp(word, "--help") || !strcmp(word, "-h");
}

/* Numbers such as -1, -.5 and -inf are operands. */
static bool is_flag(const char *word) {
    char *end;
    strtod(word, &end);
    return word[0] == '-' && end == word;
}

static const char *nth_flag(const void *flags, int index) {
    const cli_flag *f = flags;
    if (index > 0 && !f[index - 1].name) return NULL;
    return f[index].name ? f[index].name : "--help";
}

/* Takes `--flag VALUE` or `--flag=VALUE`, and returns the last word that it used. */
static char **take_flag(cli_args *args, char **word) {
    char *equals = strchr(*word, '=');
    if (equals) *equals = '\0';
    const int i = choose("flag", *word, nth_flag, args->command->flags, NULL);
    const cli_flag *f = &args->command->flags[i];
    if (!f->name) quit(EXIT_USAGE, "--help takes no value");
    if (args->values[i]) quit(EXIT_USAGE, "%s is given twice", f->name);
    if (equals && !*f->value) quit(EXIT_USAGE, "%s takes no value", f->name);
    args->values[i] = !*f->value ? "" : equals ? equals + 1 : *++word;
    if (!args->values[i]) quit(EXIT_USAGE, "%s needs a value: %s", f->name, f->help);
    return word;
}

static void run(const cli_command *command, char **words) {
    for (char **word = words; *word; word++) {
        if (!asks_for_help(*word)) continue;
        show_command_help(command);
        return;
    }
    cli_args args = {.command = command, .operands = words};
    bool flags_ended = false;
    for (char **word = words; *word; word++) {
        if (!flags_ended && !strcmp(*word, "--"))
            flags_ended = true;
        else if (!flags_ended && is_flag(*word))
            word = take_flag(&args, word);
        else
            args.operands[args.count++] = *word;
    }
    if (args.count < command->least || args.count > command->most)
        quit(EXIT_USAGE, "too %s arguments; usage: opkiln %s%s",
             args.count < command->least ? "few" : "many", command->name, command->operands);
    command->run(&args);
}

static const char *nth_command(const void *list, int index) {
    const cli_command *command = ((const cli_command *const *)list)[index];
    return command ? command->name : NULL;
}

int main(int count, char **words) {
    static const char *const flags[] = {"--help", "--version", NULL};
    if (count < 2) quit(EXIT_USAGE, "a command is needed; see 'opkiln --help'");
    const bool helps = asks_for_help(words[1]) || !strcmp(words[1], "help");
    if (helps && count > 2 && !asks_for_help(words[2]))
        show_command_help(commands[choose("command", words[2], nth_command, commands, NULL)]);
    else if (helps)
        show_help();
    else if (words[1][0] == '-' && choose("flag", words[1], nth_string, flags, NULL))
        printf("opkiln %s\n", okl_version());
    else
        run(commands[choose("command", words[1], nth_command, commands, NULL)], words + 2);
    if (fflush(stdout) != 0 || ferror(stdout))
        quit(EXIT_FAILED, "cannot write the output: %s", strerror(errno));
    return 0;
}
