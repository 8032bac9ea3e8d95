/* The rows are walked twice, to measure and to print, so that none has to be kept. */
#include "cli/lock_table.h"

#include "cli/output.h"
#include "dlock_private.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

enum column { NAME, STATE, HOST, PID, COMMAND, AGE, TOKEN, NOTE, COLUMNS };

/* A cell wider than WIDTH_MAX is shown whole, and shifts only its own row. */
enum { CELL_SIZE = 8192, WIDTH_MAX = 64, GAP = 2 };

struct row {
    char cells[COLUMNS][CELL_SIZE];
};

struct table {
    bool printing;
    int widths[COLUMNS];
    struct row row;
};

static int width_of(const char *text)
{
    int width = 0;
    mbstate_t state = {0};
    for (size_t left = strlen(text), size; left; text += size, left -= size) {
        wchar_t character;
        size = (unsigned char)*text < 0x80 ? 1 : mbrtowc(&character, text, left, &state);
        if (size > left)
            return width + (int)left;
        int columns = size == 1 ? 1 : wcwidth(character);
        width += columns < 0 ? 1 : columns;
    }
    return width;
}

static void emit(struct table *table)
{
    int padding = 0;
    for (size_t i = 0; i < COLUMNS; i++) {
        const char *cell = table->row.cells[i];
        int width = width_of(cell);
        if (!table->printing && width > table->widths[i] && width <= WIDTH_MAX)
            table->widths[i] = width;
        if (table->printing && *cell) {
            printf("%*s%s", padding, "", cell);
            padding = 0;
        }
        padding += GAP + (width < table->widths[i] ? table->widths[i] - width : 0);
    }
    if (table->printing)
        putchar('\n');
}

static void describe_state(char *cell, const dlock_party *party, bool waiting)
{
    char left[DURATION_SIZE];
    const char *state = waiting           ? "waiting"
                        : party->broken   ? "broken"
                        : party->released ? "released"
                                          : "held";
    cell += sprintf(cell, "%s", state);
    if (party->permits)
        cell += sprintf(cell, ", 1 of %" PRIu32, party->permits);
    else if (party->shared)
        cell += sprintf(cell, ", shared");
    if (party->min_hold_left_ms)
        cell += sprintf(cell, ", min-hold %s", format_duration(left, party->min_hold_left_ms));
    if (party->queued)
        sprintf(cell, ", %" PRIu32 " queued", party->queued);
}

static void set_number(char *cell, uint64_t number)
{
    if (number)
        snprintf(cell, CELL_SIZE, "%" PRIu64, number);
    else
        snprintf(cell, CELL_SIZE, "-");
}

static void describe(struct row *row, const dlock_party *party, bool waiting)
{
    describe_state(row->cells[STATE], party, waiting);
    dlock_text_printable(row->cells[HOST], CELL_SIZE, *party->host ? party->host : "-");
    set_number(row->cells[PID], party->pid);
    dlock_text_printable(row->cells[COMMAND], CELL_SIZE, *party->command ? party->command : "-");
    format_duration(row->cells[AGE], party->age_ms);
    set_number(row->cells[TOKEN], party->token);
    dlock_text_printable(row->cells[NOTE], CELL_SIZE, party->note);
}

static void emit_parties(struct table *table, const dlock_party *first, uint64_t total,
                         bool waiting)
{
    uint64_t shown = 0;
    for (const dlock_party *party = first; party; party = party->next) {
        describe(&table->row, party, waiting);
        emit(table);
        shown += 1 + (waiting ? party->queued : 0);
    }
    if (shown >= total)
        return;
    for (size_t i = HOST; i < COLUMNS; i++)
        table->row.cells[i][0] = '\0';
    snprintf(table->row.cells[STATE], CELL_SIZE, "%" PRIu64 " more %s", total - shown,
             waiting ? "waiting" : "held");
    emit(table);
}

static uint64_t queued_behind(const dlock_party *first)
{
    uint64_t count = 0;
    for (const dlock_party *party = first; party; party = party->next)
        count += party->queued;
    return count;
}

static void emit_all(struct table *table, const dlock_lock *const *locks, size_t count)
{
    static const char *const titles[] = {"NAME",    "STATE", "HOST",  "PID",
                                         "COMMAND", "AGE",   "TOKEN", "NOTE"};
    for (size_t i = 0; i < COLUMNS; i++)
        snprintf(table->row.cells[i], CELL_SIZE, "%s", titles[i]);
    emit(table);
    for (size_t i = 0; i < count; i++) {
        const dlock_lock *lock = locks[i];
        uint64_t beside_holders = queued_behind(lock->holders);
        dlock_text_printable(table->row.cells[NAME], CELL_SIZE, lock->name);
        emit_parties(table, lock->holders, lock->holder_count, false);
        emit_parties(table, lock->waiters,
                     lock->waiter_count > beside_holders ? lock->waiter_count - beside_holders : 0,
                     true);
    }
}

void lock_table_print(const dlock_lock *const *locks, size_t count)
{
    /* Names are UTF-8 whatever the user's locale. */
    setlocale(LC_CTYPE, "C.UTF-8");
    struct table table = {0};
    emit_all(&table, locks, count);
    table.printing = true;
    emit_all(&table, locks, count);
}

void party_print(const dlock_party *holder)
{
    struct row row;
    describe(&row, holder, false);
    const char *state = row.cells[STATE], *details = strchrnul(state, ',');
    printf("%.*s by %s (pid %s on %s)%s, token %s", (int)(details - state), state,
           row.cells[COMMAND], row.cells[PID], row.cells[HOST], details, row.cells[TOKEN]);
    if (*holder->note)
        printf(", note: %s", row.cells[NOTE]);
}
