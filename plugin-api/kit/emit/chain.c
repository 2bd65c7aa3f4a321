/* Writes a chain's terms. Term N is the array kit_tN, with an element for each lane, or with one
 * element if all lanes agree. What it reads waits, still packed, in kit_inputs.tN. */
#include "chain.h"

#include <stdlib.h>

#define POINT "KIT_PARAMETERS, int kit_batch, int kit_row, int kit_column"

/* How the lanes reach a view: in `count` accesses of `width` elements each. */
struct access {
    int width;
    int count;
};

struct term_facts {
    bool uniform; /* the same in all lanes */
    bool late;    /* needs a result or a reduction, so the load function cannot have it */
    bool wanted;  /* by the function being written */
    struct access access;
};

struct emitter {
    struct kit_writer *writer;
    const struct kit_lanes *lanes;
    const struct kit_chain *chain;
    size_t first_axis; /* of the group that the lanes run along */
    size_t axis_count;
    bool ragged; /* the last lanes may lie past the group's end */
    struct term_facts *facts;
};

static bool reads_memory(const struct kit_term *term)
{
    return term->kind == KIT_LOAD || term->kind == KIT_GATHER;
}

int kit_view_width(const struct kit_program *program, const struct kit_view *view, size_t axis,
                   int limit)
{
    int width = 16 / (int)kit_dtype_bytes(view->dtype);

    while (width > 1 && (width > limit || !kit_view_is_vector(program, view, axis, width)))
        width /= 2;
    return width;
}

int kit_chain_width(const struct kit_program *program, const struct kit_chain *chain,
                    bool along_rows, int limit)
{
    const size_t end = chain->batch_rank + chain->row_rank + (along_rows ? 0 : chain->column_rank);
    int widest = 1;

    if ((along_rows ? chain->row_rank : chain->column_rank) == 0)
        return 1;
    for (size_t i = 0; i < chain->term_count + chain->store_count; i++) {
        const bool is_term = i < chain->term_count;

        if (is_term && !reads_memory(&chain->terms[i]))
            continue;

        const struct kit_view *view =
            is_term ? &chain->terms[i].view : &chain->stores[i - chain->term_count].view;
        const int width = kit_view_width(program, view, end - 1, limit);

        widest = width > widest ? width : widest;
    }
    return widest;
}

static bool is_uniform(const struct emitter *emitter, const struct kit_view *view)
{
    const size_t end = emitter->first_axis + emitter->axis_count;
    size_t moving = end;

    while (moving > emitter->first_axis && view->strides[moving - 1] == 0)
        moving--;
    return moving == emitter->first_axis || emitter->lanes->width == 1 ||
           (moving < end && kit_dim_is_multiple(emitter->writer->program, view->dims[end - 1],
                                                emitter->lanes->width));
}

static struct access access_to(const struct emitter *emitter, const struct kit_view *view,
                               int limit)
{
    const int width = emitter->axis_count == 0
                          ? 1
                          : kit_view_width(emitter->writer->program, view,
                                           emitter->first_axis + emitter->axis_count - 1, limit);

    return (struct access){width, emitter->lanes->width / width};
}

static struct term_facts study(const struct emitter *emitter, const struct kit_term *term)
{
    struct term_facts facts = {.uniform = true, .access = {1, 1}};
    int limit = emitter->lanes->width;

    if (term->kind == KIT_RESULT || term->kind == KIT_REDUCE)
        return (struct term_facts){
            .uniform = term->kind == KIT_REDUCE && !emitter->lanes->along_rows, .late = true};
    for (size_t i = 0; i < term->argument_count; i++) {
        facts.uniform &= emitter->facts[term->arguments[i]].uniform;
        facts.late |= emitter->facts[term->arguments[i]].late;
    }
    while (term->kind == KIT_GATHER && limit > 1 &&
           !(facts.uniform && kit_dim_is_multiple(emitter->writer->program, term->stride, limit)))
        limit /= 2;
    if (reads_memory(term) || term->kind == KIT_INDEX)
        facts.uniform &= is_uniform(emitter, &term->view);
    if (reads_memory(term) && !facts.uniform)
        facts.access = access_to(emitter, &term->view, limit);
    return facts;
}

static bool start(struct emitter *emitter, struct kit_writer *writer, const struct kit_lanes *lanes)
{
    const struct kit_chain *chain = lanes->chain;

    *emitter = (struct emitter){
        .writer = writer,
        .lanes = lanes,
        .chain = chain,
        .first_axis = chain->batch_rank + (lanes->along_rows ? 0 : chain->row_rank),
        .axis_count = lanes->along_rows ? chain->row_rank : chain->column_rank,
        .ragged =
            lanes->width > 1 &&
            !kit_dim_is_multiple(writer->program, lanes->along_rows ? chain->rows : chain->columns,
                                 lanes->width),
        .facts = calloc(chain->term_count + 1, sizeof *emitter->facts),
    };
    if (!emitter->facts) {
        kit_writer_out_of_memory(writer);
        return false;
    }
    for (size_t i = 0; i < chain->term_count; i++)
        emitter->facts[i] = study(emitter, &chain->terms[i]);
    return true;
}

/* The place along the lanes' group of the first element of access number kit_lane. */
static struct kit_phrase place(const struct emitter *emitter, int width)
{
    return kit_phrase("(%s + kit_lane * %d)", emitter->lanes->along_rows ? "kit_row" : "kit_column",
                      width);
}

/* A condition that holds if that access is within the group. The first always is. */
static struct kit_phrase in_range(const struct emitter *emitter, int width)
{
    if (!emitter->ragged)
        return kit_phrase("true");
    return kit_phrase("(kit_lane == 0 || %s < %s)", place(emitter, width).text,
                      emitter->lanes->along_rows ? "ROWS" : "COLUMNS");
}

static void write_position(const struct emitter *emitter, const struct kit_view *view, int width)
{
    struct kit_writer *writer = emitter->writer;
    const struct kit_chain *chain = emitter->chain;
    const struct kit_phrase moved = place(emitter, width);
    const bool along_rows = emitter->lanes->along_rows;
    const bool wide = view->buffer == KIT_NO_BUFFER;
    size_t terms = 0;

    if (!wide)
        kit_write(writer, "%s", kit_size(writer, view->offset).text);
    terms += kit_write_distance(writer, view, 0, chain->batch_rank, "kit_batch", wide);
    terms += kit_write_distance(writer, view, chain->batch_rank, chain->row_rank,
                                along_rows ? moved.text : "kit_row", wide);
    terms += kit_write_distance(writer, view, chain->batch_rank + chain->row_rank,
                                chain->column_rank, along_rows ? "kit_column" : moved.text, wide);
    if (wide)
        kit_write(writer, "%s", kit_wide_size(writer, view->offset).text);
    while (wide && terms-- > 0)
        kit_write(writer, ")");
}

static struct kit_phrase value_of(const struct emitter *emitter, size_t index)
{
    return kit_phrase("kit_t%zu[%s]", index, emitter->facts[index].uniform ? "0" : "kit_lane");
}

static void write_read(const struct emitter *emitter, size_t index)
{
    struct kit_writer *writer = emitter->writer;
    const struct kit_term *term = &emitter->chain->terms[index];
    const struct access access = emitter->facts[index].access;
    const char *type = shunt_dtype_name(term->view.dtype);

    kit_write(writer, "    KIT_EACH(kit_lane, %d) kit_inputs.t%zu[kit_lane] = %s", access.count,
              index, in_range(emitter, access.width).text);
    if (term->kind == KIT_GATHER)
        kit_write(writer, " && %s > 0", kit_size(writer, term->extent).text);
    kit_write(writer, " ? KIT_READ(%s, %d, %s, ", type, access.width,
              kit_pointer(writer, term->view.buffer, false).text);
    write_position(emitter, &term->view, access.width);
    if (term->kind == KIT_GATHER) {
        const struct kit_phrase extent = kit_size(writer, term->extent);

        kit_write(writer, " + kit_clamp_index(KIT_CAST(i64, %s), %s) * %s",
                  value_of(emitter, term->arguments[0]).text, extent.text,
                  kit_size(writer, term->stride).text);
    }
    kit_write(writer, ") : KIT_ZEROS(%s, %d);\n", type, access.width);
}

static void write_check(const struct emitter *emitter, size_t index)
{
    struct kit_writer *writer = emitter->writer;
    const struct kit_term *term = &emitter->chain->terms[index];
    const bool uniform = emitter->facts[term->arguments[0]].uniform;

    kit_write(writer, "    KIT_EACH(kit_lane, %d) if (%s) { KIT_CHECK_INDEX(%s, %s, %s); }\n",
              uniform ? 1 : emitter->lanes->width, in_range(emitter, 1).text,
              kit_alarm_pointer(writer).text, value_of(emitter, term->arguments[0]).text,
              kit_size(writer, term->extent).text);
}

static void write_reduced(const struct emitter *emitter, size_t index)
{
    const struct kit_term *term = &emitter->chain->terms[index];
    const struct kit_phrase sum = kit_phrase("kit_sums.t%zu[kit_lane]", index);

    if (term->combine == SHUNT_COMBINE_MEAN)
        kit_write_mean(emitter->writer, term->dtype, sum.text, "COLUMNS");
    else
        kit_write(emitter->writer, "%s", sum.text);
}

static void write_value(const struct emitter *emitter, size_t index)
{
    struct kit_writer *writer = emitter->writer;
    const struct kit_term *terms = emitter->chain->terms;
    const struct kit_term *term = &terms[index];
    const int width = emitter->facts[index].access.width;
    struct kit_phrase arguments[3];

    switch (term->kind) {
    case KIT_RESULT:
        kit_write(writer, "kit_result[kit_lane]");
        break;
    case KIT_LOAD:
    case KIT_GATHER:
        kit_write(writer, "KIT_LANE(%s, kit_inputs.t%zu[kit_lane / %d], kit_lane %% %d)",
                  shunt_dtype_name(term->view.dtype), index, width, width);
        break;
    case KIT_INDEX:
        kit_write(writer, "KIT_CAST(%s, ", shunt_dtype_name(term->dtype));
        write_position(emitter, &term->view, 1);
        kit_write(writer, ")");
        break;
    case KIT_LITERAL:
        kit_write(writer, "%s",
                  shunt_dtype_is_float(term->dtype) ? kit_real(term->dtype, term->real).text
                                                    : kit_integer(term->dtype, term->integer).text);
        break;
    case KIT_APPLY:
        for (size_t i = 0; i < term->argument_count; i++)
            arguments[i] = value_of(emitter, term->arguments[i]);
        kit_write_apply(writer, term, terms[term->arguments[term->argument_count - 1]].dtype,
                        arguments);
        break;
    case KIT_REDUCE:
        write_reduced(emitter, index);
        break;
    }
}

static void write_term(const struct emitter *emitter, size_t index)
{
    const int count = emitter->facts[index].uniform ? 1 : emitter->lanes->width;

    kit_write(emitter->writer,
              "    KIT_VALUE(%s) kit_t%zu[%d];\n    KIT_EACH(kit_lane, %d) kit_t%zu[kit_lane] = ",
              shunt_dtype_name(emitter->chain->terms[index].dtype), index, count, count, index);
    write_value(emitter, index);
    kit_write(emitter->writer, ";\n");
}

/* Extends what is wanted to its arguments: all of them when loading, and otherwise only as far as
 * the inputs and sums that are at hand. */
static void want_arguments(const struct emitter *emitter, bool loading)
{
    for (size_t i = emitter->chain->term_count; i-- > 0;) {
        const struct kit_term *term = &emitter->chain->terms[i];
        const bool at_hand =
            term->kind == KIT_REDUCE || (term->kind == KIT_GATHER && !emitter->facts[i].late);

        if (emitter->facts[i].wanted &&
            (!at_hand || (loading && (term->kind == KIT_GATHER || !emitter->lanes->per_row))))
            for (size_t k = 0; k < term->argument_count; k++)
                emitter->facts[term->arguments[k]].wanted = true;
    }
}

static void want_stores(const struct emitter *emitter)
{
    for (size_t i = 0; i < emitter->chain->term_count; i++)
        emitter->facts[i].wanted = false;
    for (size_t i = 0; i < emitter->chain->store_count; i++)
        if (emitter->chain->stores[i].per_row == emitter->lanes->per_row)
            emitter->facts[emitter->chain->stores[i].term].wanted = true;
}

static void write_inputs_type(const struct emitter *emitter)
{
    kit_write(emitter->writer, "KIT_STRUCT(%s_inputs) {\n    int kit_never_empty;\n",
              emitter->lanes->name);
    for (size_t i = 0; i < emitter->chain->term_count; i++) {
        const struct kit_term *term = &emitter->chain->terms[i];
        const struct term_facts *facts = &emitter->facts[i];

        if (facts->wanted && reads_memory(term))
            kit_write(emitter->writer, "    KIT_PACK(%s, %d) t%zu[%d];\n",
                      shunt_dtype_name(term->view.dtype), facts->access.width, i,
                      facts->access.count);
    }
    kit_write(emitter->writer, "};\n");
}

/* Plain loads go first and checks last, so that no load waits for an index that it does not use. */
static void write_load(const struct emitter *emitter)
{
    const struct kit_chain *chain = emitter->chain;
    const char *name = emitter->lanes->name;
    size_t gathers_end = 0;

    want_stores(emitter);
    for (size_t i = 0; i < chain->term_count; i++)
        emitter->facts[i].wanted |= chain->terms[i].kind == KIT_REDUCE;
    want_arguments(emitter, true);
    write_inputs_type(emitter);
    kit_write(emitter->writer,
              "KIT_FUNCTION %s_inputs %s_load(" POINT ")\n{\n"
              "    %s_inputs kit_inputs;\n    kit_inputs.kit_never_empty = 0;\n",
              name, name, name);
    for (size_t i = 0; i < chain->term_count; i++) {
        if (emitter->facts[i].wanted && chain->terms[i].kind == KIT_LOAD)
            write_read(emitter, i);
        if (chain->terms[i].kind == KIT_GATHER)
            gathers_end = i + 1;
    }
    for (size_t i = 0; i < gathers_end; i++) {
        if (!emitter->facts[i].wanted || emitter->facts[i].late)
            continue;
        if (chain->terms[i].kind == KIT_GATHER)
            write_read(emitter, i);
        write_term(emitter, i);
    }
    for (size_t i = 0; i < gathers_end; i++)
        if (emitter->facts[i].wanted && !emitter->facts[i].late &&
            chain->terms[i].kind == KIT_GATHER)
            write_check(emitter, i);
    kit_write(emitter->writer, "    return kit_inputs;\n}\n");
}

static void write_wanted_terms(const struct emitter *emitter)
{
    want_arguments(emitter, false);
    for (size_t i = 0; i < emitter->chain->term_count; i++) {
        if (!emitter->facts[i].wanted)
            continue;
        if (emitter->chain->terms[i].kind == KIT_GATHER && emitter->facts[i].late) {
            write_read(emitter, i);
            write_check(emitter, i);
        }
        write_term(emitter, i);
    }
}

/* A store rounds anyway, so it skips a last cast that does nothing else. */
static size_t stored_term(const struct kit_chain *chain, const struct kit_store *store)
{
    const struct kit_term *term = &chain->terms[store->term];

    if (term->kind == KIT_APPLY && term->op == SHUNT_OP_CAST &&
        kit_computed_dtype(term->dtype) ==
            kit_computed_dtype(chain->terms[term->arguments[0]].dtype))
        return term->arguments[0];
    return store->term;
}

static void write_store(const struct emitter *emitter, const struct kit_store *store)
{
    struct kit_writer *writer = emitter->writer;
    const int lanes = emitter->lanes->width;
    const struct access access = access_to(emitter, &store->view, lanes);
    const char *type = shunt_dtype_name(store->view.dtype);

    kit_write(writer,
              "    {\n        KIT_VALUE(%s) kit_stored[%d];\n"
              "        KIT_EACH(kit_lane, %d) kit_stored[kit_lane] = %s;\n"
              "        KIT_EACH(kit_lane, %d) if (%s) KIT_WRITE(%s, %d, %s, ",
              type, lanes, lanes, value_of(emitter, stored_term(emitter->chain, store)).text,
              access.count, in_range(emitter, access.width).text, type, access.width,
              kit_pointer(writer, store->view.buffer, true).text);
    write_position(emitter, &store->view, access.width);
    kit_write(writer, ", kit_stored, kit_lane * %d);\n    }\n", access.width);
}

void kit_write_lanes(struct kit_writer *writer, const struct kit_lanes *lanes, const char *last)
{
    struct emitter emitter;

    if (!start(&emitter, writer, lanes))
        return;
    write_load(&emitter);
    kit_write(writer, "KIT_FUNCTION void %s_store(" POINT ", %s_inputs kit_inputs, %s)\n{\n",
              lanes->name, lanes->name, last);
    want_stores(&emitter);
    write_wanted_terms(&emitter);
    for (size_t i = 0; i < lanes->chain->store_count; i++)
        if (lanes->chain->stores[i].per_row == lanes->per_row)
            write_store(&emitter, &lanes->chain->stores[i]);
    kit_write(writer, "}\n");
    free(emitter.facts);
}

void kit_write_reducer(struct kit_writer *writer, const struct kit_lanes *lanes, const char *last,
                       size_t term)
{
    const size_t argument = lanes->chain->terms[term].arguments[0];
    const struct kit_phrase sum =
        kit_phrase("kit_sums.t%zu[%s]", term, lanes->along_rows ? "kit_lane" : "0");
    struct emitter emitter;

    if (!start(&emitter, writer, lanes))
        return;
    kit_write(writer,
              "KIT_FUNCTION kit_totals kit_reduce%zu(" POINT ", %s_inputs kit_inputs, %s)\n{\n",
              term, lanes->name, last);
    emitter.facts[argument].wanted = true;
    write_wanted_terms(&emitter);
    kit_write(writer,
              "    KIT_EACH(kit_lane, %d) if (%s) %s = kit_combine%zu(%s, %s);\n"
              "    return kit_sums;\n}\n",
              lanes->width, in_range(&emitter, 1).text, sum.text, term, sum.text,
              value_of(&emitter, argument).text);
    free(emitter.facts);
}

void kit_define_space(struct kit_writer *writer, const struct kit_chain *chain)
{
    kit_define(writer, "BATCHES", chain->batches);
    kit_define(writer, "ROWS", chain->rows);
    kit_define(writer, "COLUMNS", chain->columns);
}

void kit_write_epilogue(struct kit_writer *writer, const struct kit_chain *chain, int width)
{
    shunt_dtype result = SHUNT_F32;

    if (!writer)
        return;
    for (size_t i = 0; i < chain->term_count; i++)
        if (chain->terms[i].kind == KIT_RESULT)
            result = chain->terms[i].dtype;
    kit_define_space(writer, chain);
    kit_define(writer, "EPILOGUE_WIDTH", width);
    kit_write(writer, "#define RESULT_TYPE KIT_VALUE(%s)\n", shunt_dtype_name(result));
    kit_write_lanes(writer, &(struct kit_lanes){.name = "epilogue", .chain = chain, .width = width},
                    "const RESULT_TYPE kit_result[EPILOGUE_WIDTH]");
}
