#include "print.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PROGRESS_DELAY_MS 500
#define PROGRESS_INTERVAL_MS 100

static struct kept_block {
    struct kept_block *next;
    max_align_t memory[];
} * kept_blocks;

static const char *failure_message = "";
static shunt_status library_status;

/* Guarded by stderr's lock, since the library may report from any thread. */
static double next_progress_ms;
static bool progress_shown;

static void *checked(void *memory)
{
    if (!memory) {
        fputs("shunt: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

static void *allocate(size_t bytes)
{
    return checked(calloc(1, bytes ? bytes : 1));
}

void *reallocate(void *old, size_t count, size_t size)
{
    return checked(reallocarray(old, count ? count : 1, size));
}

void *kept(size_t count, size_t size)
{
    const bool fits = count <= PTRDIFF_MAX / 2 / size;
    struct kept_block *block = allocate(fits ? sizeof *block + count * size : PTRDIFF_MAX);

    flockfile(stderr);
    block->next = kept_blocks;
    kept_blocks = block;
    funlockfile(stderr);
    return block->memory;
}

void release_kept(void)
{
    while (kept_blocks) {
        struct kept_block *block = kept_blocks;

        kept_blocks = block->next;
        free(block);
    }
}

SHUNT_PRINTF(1, 0) static char *format_text(const char *format, va_list arguments)
{
    va_list copy;
    size_t size;
    char *result;

    va_copy(copy, arguments);
    size = (size_t)vsnprintf(NULL, 0, format, copy) + 1;
    va_end(copy);
    result = kept(size + 1, 1);
    vsnprintf(result, size, format, arguments);
    return result;
}

char *text(const char *format, ...)
{
    va_list arguments;
    char *result;

    va_start(arguments, format);
    result = format_text(format, arguments);
    va_end(arguments);
    return result;
}

/* The length of the UTF-8 character at `at`; 0 for a control character or a malformed one. */
static size_t character_length(const unsigned char *at)
{
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    const size_t length = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : 2;
    uint32_t code = *at & (0x7fU >> length);

    if (*at < 0xc0 || *at > 0xf4)
        return *at >= ' ' && *at <= '~';
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    return code < least[length] || code > 0x10ffff || code >> 11 == 0x1b ? 0 : length;
}

const char *printable(const char *raw)
{
    char *result = kept(raw ? strlen(raw) + 1 : 1, 4);

    for (char *end = result; raw && *raw;) {
        const size_t length = character_length((const unsigned char *)raw);

        memcpy(end, raw, length);
        end += length ? length : (size_t)sprintf(end, "\\x%02x", (unsigned char)*raw);
        raw += length ? length : 1;
    }
    return result;
}

const char *escaped(const char *raw, const char *special)
{
    const char *from = printable(raw);
    char *result = kept(strlen(from) + 1, 2);

    for (char *end = result; *from; *end++ = *from++)
        if (strchr(special, *from))
            *end++ = '\\';
    return result;
}

const char *bytes_text(uint64_t bytes)
{
    const char *unit = "KMGTPE";
    double amount = (double)bytes / 1024;

    if (bytes < 1024)
        return text("%" PRIu64 " B", bytes);
    for (; amount >= 1024; unit++)
        amount /= 1024;
    return text("%.1f %ciB", amount, *unit);
}

const char *counted(size_t count, const char *noun)
{
    return text("%zu %s%s", count, noun, count == 1 ? "" : "s");
}

bool fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    failure_message = format_text(format, arguments);
    va_end(arguments);
    library_status = SHUNT_OK;
    return false;
}

bool succeeded(shunt_status status)
{
    if (status == SHUNT_OK)
        return true;
    fail("%s", shunt_error_message());
    library_status = status;
    return false;
}

const char *failure(void)
{
    return failure_message;
}

shunt_status failure_status(void)
{
    return library_status;
}

void clear_progress(void)
{
    flockfile(stderr);
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
    funlockfile(stderr);
}

void complain(const char *prefix, const char *message)
{
    char *rest = text("%s", message);

    flockfile(stderr);
    clear_progress();
    fprintf(stderr, "shunt: %s%s\n", prefix, printable(strsep(&rest, "\n")));
    while (rest && *rest)
        fprintf(stderr, "  %s\n", printable(strsep(&rest, "\n")));
    funlockfile(stderr);
}

static void show_log(void *user, shunt_log_level level, const char *message)
{
    (void)user;
    if (level <= SHUNT_LOG_WARNING)
        complain(level == SHUNT_LOG_WARNING ? "warning: " : "", message);
}

static void show_progress(void *user, const char *stage, size_t done, size_t total)
{
    (void)user;
    flockfile(stderr);
    if (done == total) {
        clear_progress();
    } else if (now_ms() >= next_progress_ms) {
        fprintf(stderr, "\r\033[K%s: %zu of %zu", printable(stage), done, total);
        next_progress_ms = now_ms() + PROGRESS_INTERVAL_MS;
        progress_shown = true;
    }
    funlockfile(stderr);
}

void watch_context(shunt_context *context)
{
    next_progress_ms = now_ms() + PROGRESS_DELAY_MS;
    shunt_context_set_log(context, show_log, NULL);
    if (isatty(STDERR_FILENO))
        shunt_context_set_progress(context, show_progress, NULL);
}

double now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

void table_add(struct table *table, ...)
{
    json_t *row = json_array();
    va_list cells;

    va_start(cells, table);
    for (const char *column = table->alignment; *column; column++)
        json_array_append_new(row, json_string(printable(va_arg(cells, const char *))));
    va_end(cells);
    if (!table->rows)
        table->rows = json_array();
    json_array_append_new(table->rows, row);
}

static const char *cell_at(const struct table *table, size_t row, size_t column)
{
    return json_string_value(json_array_get(json_array_get(table->rows, row), column));
}

static int width_of(const char *cell)
{
    int width = 0;

    for (; *cell; cell++)
        width += (*cell & 0xc0) != 0x80;
    return width;
}

void table_print(struct table *table, const char *indent)
{
    const size_t columns = strlen(table->alignment);
    int *widths = kept(columns, sizeof *widths);

    for (size_t row = 0; row < json_array_size(table->rows); row++)
        for (size_t column = 0; column < columns; column++)
            if (width_of(cell_at(table, row, column)) > widths[column])
                widths[column] = width_of(cell_at(table, row, column));
    for (size_t row = 0; row < json_array_size(table->rows); row++) {
        int gap = 0;

        fputs(indent, stdout);
        for (size_t column = 0; column < columns; column++) {
            const char *cell = cell_at(table, row, column);
            const int slack = widths[column] - width_of(cell);
            const int before = table->alignment[column] == 'r' ? slack : 0;

            gap += before;
            if (*cell) {
                printf("%*s%s", gap, "", cell);
                gap = 0;
            }
            gap += slack - before + 2;
        }
        putchar('\n');
    }
    json_decref(table->rows);
    table->rows = NULL;
}

void json_start(void)
{
    json_set_alloc_funcs(allocate, free);
}

json_t *json_text(const char *raw)
{
    json_t *value = raw ? json_string(raw) : json_null();

    return value ? value : json_string(printable(raw));
}

json_t *json_measure(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

bool json_write(json_t *value, const char *path)
{
    FILE *file = path ? fopen(path, "w") : stdout;
    bool written = file && json_dumpf(value, file, JSON_INDENT(2) | JSON_REAL_PRECISION(9)) == 0 &&
                   fputc('\n', file) != EOF;

    if (path && file && fclose(file) != 0)
        written = false;
    json_decref(value);
    return written || fail("cannot write %s: %s", path ? path : "the output", strerror(errno));
}

void json_tally(json_t *object, const char *key, double amount)
{
    json_object_set_new_nocheck(
        object, key, json_real(json_number_value(json_object_get(object, key)) + amount));
}

static int by_total(const void *first, const void *second)
{
    const struct tally *a = first;
    const struct tally *b = second;

    return a->total == b->total ? strcmp(a->key, b->key) : a->total < b->total ? 1 : -1;
}

struct tally *json_ranked(json_t *object)
{
    struct tally *tallies = kept(json_object_size(object), sizeof *tallies);
    size_t count = 0;

    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        tallies[count++] =
            (struct tally){json_object_iter_key(at), json_number_value(json_object_iter_value(at))};
    qsort(tallies, count, sizeof *tallies, by_total);
    return tallies;
}
