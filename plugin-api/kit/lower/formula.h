/* A formula is a scalar program over a space of strided axes. It is both how a tensor is known
 * before it is stored, and the chain of a step that is still being built.
 *
 * A tensor's axis is a run of the formula's axes, in row-major order, so that a reshape which
 * strides alone could not express is still free. No axis has the constant length 1.
 *
 * Formulas are shared, so only one that was just made may be changed. */
#ifndef SHUNT_KIT_LOWER_FORMULA_H
#define SHUNT_KIT_LOWER_FORMULA_H

#include "kit/state.h"

#define NO_AXIS SIZE_MAX
#define NO_TERM SIZE_MAX

struct lowering;

struct storage {
    struct kit_buffer buffer;
    struct kit_contents contents;
    struct draft *writer; /* the last step to write it */
    bool in_parts;        /* several stores make it up */
    bool loaded;          /* by some step */
    size_t needed_until;  /* the last node that may yet load it */
    bool live;            /* in the finished program */
    size_t index;         /* there; KIT_NO_BUFFER until it has one */
};

struct term {
    enum kit_term_kind kind; /* means nothing for a store */
    bool store;              /* of arguments[0] */
    bool per_row;
    shunt_dtype dtype;
    shunt_op op;
    bool tanh_form;
    shunt_combine combine;
    size_t argument_count;
    size_t arguments[3];
    struct storage *storage;
    shunt_dim offset;
    const shunt_dim *strides; /* one for each axis; NULL unless the term has a position */
    shunt_dim extent;
    shunt_dim stride;
    double real;
    int64_t integer;
    const shunt_node *node; /* that it came from */
};

/* The groups of a step's axes. */
enum { GROUP_BATCH, GROUP_ROW, GROUP_COLUMN, GROUP_COUNT };

struct axis {
    shunt_dim length;
    size_t group; /* the tensor's axis that it is part of, or a step's group */
};

struct formula {
    size_t rank; /* the number of groups */
    size_t axis_count;
    struct axis *axes;
    size_t term_count;
    size_t term_capacity;
    struct term *terms;
    size_t root; /* the tensor's value; NO_TERM in a step */
};

/* A new axis, one step along which is `scale` steps along the old axis `source`, if there is one.
 */
struct axis_map {
    shunt_dim length;
    size_t group;
    size_t source;
    shunt_dim scale;
};

static inline bool term_reads(const struct term *term)
{
    return term->storage && !term->store;
}

static inline bool term_is(const struct term *term, enum kit_term_kind kind)
{
    return !term->store && term->kind == kind;
}

static inline const struct term *formula_root(const struct formula *formula)
{
    return &formula->terms[formula->root];
}

/* Whether the tensor is simply a view of a buffer. */
static inline bool formula_is_view(const struct formula *formula)
{
    return term_is(formula_root(formula), KIT_LOAD);
}

shunt_dim lower_add(struct lowering *lowering, shunt_dim a, shunt_dim b);
shunt_dim lower_multiply(struct lowering *lowering, shunt_dim a, shunt_dim b);
/* False unless b provably divides a. */
bool lower_divide(struct lowering *lowering, shunt_dim a, shunt_dim b, shunt_dim *quotient);
/* The least value that the dim can take. */
int64_t lower_lowest(struct lowering *lowering, shunt_dim dim);

/* A tensor of one term, whose strides, if any, are given for each of `dims`. */
struct formula *formula_create(struct lowering *lowering, size_t rank, const shunt_dim *dims,
                               struct term term);
/* The same space, with no terms. */
struct formula *formula_blank(struct lowering *lowering, const struct formula *like);
struct formula *formula_copy(struct lowering *lowering, const struct formula *formula);

/* Appends a term, unless it is there already, makes it the root, and returns its place. */
size_t formula_add(struct lowering *lowering, struct formula *formula, struct term term);
/* Likewise for a term of another formula, whose earlier terms are now at `places`. */
size_t formula_import(struct lowering *lowering, struct formula *formula, struct term term,
                      const size_t *places);
/* Keeps the root, the stores that `wanted` accepts, and the terms that those use. */
struct formula *formula_prune(struct lowering *lowering, const struct formula *formula,
                              bool (*wanted)(const struct lowering *, const struct storage *));

/* The formula on new axes. Those of length 1 are left out. */
struct formula *formula_remap(struct lowering *lowering, const struct formula *formula, size_t rank,
                              size_t count, const struct axis_map *maps);
/* Maps that change nothing, with room for `spare` more. */
struct axis_map *formula_maps(struct lowering *lowering, const struct formula *formula,
                              size_t spare);
/* Gives each axis the group groups[its group], and orders the axes by that. */
struct formula *formula_regroup(struct lowering *lowering, const struct formula *formula,
                                size_t rank, const size_t *groups);
/* Merges neighbouring axes of a group wherever every term allows it. */
struct formula *formula_merge(struct lowering *lowering, const struct formula *formula);
/* Splits the axes so that they spell `axes` in row-major order. NULL if they cannot. */
struct formula *formula_split(struct lowering *lowering, const struct formula *formula, size_t rank,
                              size_t count, const struct axis *axes);

shunt_dim formula_extent(struct lowering *lowering, const struct formula *formula, size_t group);
/* The last axis of a group, or NO_AXIS. */
size_t formula_innermost(const struct formula *formula, size_t group);
bool formula_is_split(const struct formula *formula, size_t group);
bool formula_varies(const struct formula *formula, size_t axis);
size_t formula_count(const struct formula *formula, enum kit_term_kind kind);
/* Gathers count the alarm as one more. */
size_t formula_buffer_count(const struct formula *formula);
bool formula_same_position(const struct formula *formula, const struct term *a,
                           const struct term *b);

#endif
