/* Interning: one handle for each expression. */
#include "graph/dim/expression.h"

#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { MOST_WEIGHT = 16384, MOST_DEPTH = 256, FIRST_BUCKETS = 64 };

shunt_dim expression_trouble(struct dim_table *table, enum trouble trouble)
{
    if (!table->trouble)
        table->trouble = trouble;
    return 0;
}

static struct expression *find(const struct dim_table *table, struct expression *key)
{
    const size_t bytes = key->count * sizeof *key->words;

    key->hash = XXH64(key->words, bytes, key->kind);
    if (!table->bucket_count)
        return NULL;
    for (struct expression *at = table->buckets[key->hash % table->bucket_count]; at; at = at->next)
        if (at->kind == key->kind && at->count == key->count &&
            memcmp(at->words, key->words, bytes) == 0)
            return at;
    return NULL;
}

static void link_to_bucket(struct dim_table *table, struct expression *expression)
{
    struct expression **bucket = &table->buckets[expression->hash % table->bucket_count];

    expression->next = *bucket;
    *bucket = expression;
}

/* There are as many buckets as the array has room for expressions. */
static bool make_room(struct dim_table *table)
{
    if (table->count < table->bucket_count)
        return true;

    const size_t capacity = table->count ? 2 * table->count : FIRST_BUCKETS;
    struct expression **old = atomic_load(&table->expressions);
    struct expression **expressions = arena_array(&table->arena, capacity, sizeof *expressions);
    struct expression **buckets = arena_array(&table->arena, capacity, sizeof *buckets);

    if (!expressions || !buckets)
        return false;
    table->buckets = buckets;
    table->bucket_count = capacity;
    for (size_t i = 0; i < table->count; i++) {
        expressions[i] = old[i];
        link_to_bucket(table, old[i]);
    }
    atomic_store(&table->expressions, expressions);
    return true;
}

static shunt_dim insert(struct dim_table *table, const struct expression *key)
{
    struct expression *expression = arena_copy(&table->arena, key, 1, sizeof *key);
    const int64_t *words = arena_copy(&table->arena, key->words, key->count, sizeof *words);

    if (!expression || !words || !make_room(table))
        return expression_trouble(table, TROUBLE_MEMORY);
    expression->words = words;
    expression->handle = INT64_MIN + (int64_t)table->count;
    atomic_load(&table->expressions)[table->count++] = expression;
    link_to_bucket(table, expression);
    return expression->handle;
}

shunt_dim expression_intern(struct dim_table *table, enum expression_kind kind, size_t count,
                            const int64_t *words)
{
    struct expression key = {.kind = kind, .count = count, .words = words, .weight = 1};

    if (table->trouble)
        return 0;

    const struct expression *known = find(table, &key);

    if (known)
        return known->handle;
    for (size_t i = 0; i < count; i += expression_stride(&key)) {
        if (shunt_dim_is_constant(words[i]))
            continue;

        const struct expression *part = expression_of(table, words[i]);

        key.weight += part->weight;
        if (key.depth <= part->depth)
            key.depth = part->depth + 1;
    }
    if (key.weight > MOST_WEIGHT || key.depth > MOST_DEPTH)
        return expression_trouble(table, TROUBLE_SIZE);
    key.range = range_derive(table, &key);
    if (key.range.lowest == INT64_MAX || key.range.highest == INT64_MIN)
        return expression_trouble(table, TROUBLE_OVERFLOW);
    if (key.range.lowest == key.range.highest && shunt_dim_is_constant(key.range.lowest))
        return key.range.lowest;
    return insert(table, &key);
}

static shunt_dim insert_symbol(struct dim_table *table, struct expression *key)
{
    shunt_dim *symbols =
        arena_grow(&table->arena, table->symbols, table->symbol_count, sizeof *symbols);

    if (!symbols)
        return expression_trouble(table, TROUBLE_MEMORY);
    table->symbols = symbols;
    key->symbol = table->symbol_count;

    const shunt_dim handle = insert(table, key);

    if (!table->trouble)
        symbols[table->symbol_count++] = handle;
    return handle;
}

shunt_dim expression_symbol(struct dim_table *table, const char *name, struct range range)
{
    const size_t bytes = strlen(name) + 1;
    const size_t count = (bytes + sizeof(int64_t) - 1) / sizeof(int64_t);
    int64_t *words = calloc(count, sizeof *words);
    struct expression key = {
        .kind = EXPRESSION_SYMBOL, .count = count, .words = words, .range = range, .weight = 1};

    if (!words)
        return expression_trouble(table, TROUBLE_MEMORY);
    memcpy(words, name, bytes);

    const struct expression *known = find(table, &key);
    shunt_dim symbol = range.lowest;

    if (known)
        symbol = known->handle;
    else if (range.lowest != range.highest)
        symbol = insert_symbol(table, &key);
    free(words);
    return symbol;
}
