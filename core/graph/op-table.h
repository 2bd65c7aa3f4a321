/* The one description of every op. */
#ifndef SHUNT_CORE_OP_TABLE_H
#define SHUNT_CORE_OP_TABLE_H

#include "graph/arena.h"

#include <shunt/inspect.h>

enum op_class {
    OP_CLASS_CUSTOM,
    OP_CLASS_ELEMENTWISE, /* each result element comes from the same place in each operand */
    OP_CLASS_SOURCE,      /* no operands */
    OP_CLASS_VIEW,        /* an index map over one operand */
    OP_CLASS_MOVE,        /* copies elements */
    OP_CLASS_COMBINE,
    OP_CLASS_HEAVY, /* matmul, conv and attention */
};

enum dtype_class { DTYPES_ANY, DTYPES_NUMBER, DTYPES_FLOAT, DTYPES_INTEGER, DTYPES_BITS };

/* How many values an attribute has. */
enum arity { ARITY_ONE, ARITY_LIST, ARITY_PER_AXIS, ARITY_PER_SPATIAL_AXIS };

/* What each of them may be. */
enum domain {
    DOMAIN_FLOAT,
    DOMAIN_INTEGER,
    DOMAIN_NATURAL,
    DOMAIN_POSITIVE,
    DOMAIN_SWITCH,
    DOMAIN_AXIS,
    DOMAIN_DTYPE,
    DOMAIN_KIND,
    DOMAIN_DIM,  /* may be symbolic */
    DOMAIN_SIZE, /* may be symbolic; not negative */
};

struct attribute_spec {
    const char *name;
    enum arity arity;
    enum domain domain;
    bool optional;
    int64_t initial;          /* each value of an optional integer attribute */
    double initial_float;     /* likewise for a float */
    const char *initial_text; /* how the manual shows a float's default */
    unsigned kinds;           /* a bit for each shunt_combine allowed */
};

struct draft;

struct op_spec {
    const char *name;
    bool composite;
    enum op_class op_class;
    const char *operands;
    size_t least_operands; /* the rest may be NULL */
    size_t most_operands;  /* SIZE_MAX for any number, none NULL */
    enum dtype_class dtypes;
    unsigned own_dtype; /* a bit for each operand that need not have the others' dtype */
    const struct attribute_spec *attributes; /* ended by one with no name; may be NULL */
    shunt_status (*rule)(struct draft *draft);
    const char *meaning;
};

/* NULL for a number past SHUNT_OP_LAST. */
const struct op_spec *op_spec(shunt_op op);

/* Finds an op other than the custom one by its name. */
bool op_find(const char *name, shunt_op *op);

bool dtype_class_holds(enum dtype_class dtypes, shunt_dtype dtype);
const char *dtype_class_name(enum dtype_class dtypes);

/* The list for shunt_report_ops, in `arena`; NULL when memory runs out. */
const shunt_op_report *const *op_reports(struct arena *arena);

#endif
