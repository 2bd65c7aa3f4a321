/* Kernel source for the steps of a program, in any C-like GPU language.
 *
 * Symbolic sizes are kernel arguments, so one kernel serves every shape. No text from a model ever
 * reaches the source, and steps that do the same work on different buffers get the same source. */
#ifndef SHUNT_KIT_KERNEL_H
#define SHUNT_KIT_KERNEL_H

#include "program.h"

/* The name of every kernel's entry point. */
#define KIT_ENTRY "shunt_kernel"

/* A language and the device that it runs on. */
struct kit_dialect {
    const char *prelude; /* defines the macros that generated code and the templates use */
    int64_t max_group_size;
    int64_t max_shared_bytes;
    int64_t subgroup_size; /* lanes that can exchange values; 1 where they cannot */
    int64_t compute_units;
    /* The f16 product that a subgroup does at once, in multiples of 8; zeros if there is none. */
    struct {
        int64_t rows, columns, depth;
        bool reduces; /* sums can be reduced along rows, and become a left operand in place */
    } matrix;
    bool software; /* it runs on the host's processor, where compiling takes longer than running */
    bool paired_integers; /* the prelude makes 64-bit integers of two words */
};

/* The `attention_tasks` of a target that runs the kit's kernels. */
int64_t kit_attention_tasks(const struct kit_dialect *dialect);

struct kit_argument {
    size_t buffer;
    shunt_dtype dtype;
    bool written;
};

/* The arguments are the buffers, then the sizes as 32-bit integers. Buffers must be aligned to 16
 * bytes. */
struct kit_kernel {
    char *source; /* starts with the dialect's prelude */
    size_t argument_count;
    struct kit_argument *arguments;
    size_t size_count;
    shunt_dim *sizes;
    shunt_dim groups; /* workgroups, along one axis; the kernel is skipped when there are none */
    int64_t group_size;
    bool resizable; /* its program decodes, and it has sizes or workgroups that vary */
};

/* A matmul or conv can be tiled in several ways, its variants. Other steps have variant 0 alone. */
#define KIT_MOST_VARIANTS 8

/* The variants worth compiling, at least one, and how many they are. They are the best for small to
 * large values of the symbols, the first for middling ones; or those that are worth timing. */
size_t kit_variants_choose(const struct kit_program *program, const struct kit_step *step,
                           const struct kit_dialect *dialect, bool to_time,
                           int variants[KIT_MOST_VARIANTS]);
bool kit_variant_fits(const struct kit_program *program, const struct kit_step *step,
                      const struct kit_dialect *dialect, int variant);

/* Whether some of the step's variants are only for a few rows, so that all are needed. */
bool kit_can_stream(const struct kit_program *program, const struct kit_step *step);

/* Whether it has a variant that is only for one row, and that applies the step's norm. */
bool kit_streams_one_row(const struct kit_program *program, const struct kit_step *step,
                         const struct kit_dialect *dialect);

/* A model of the time that a matmul or conv takes. */
double kit_variant_cost(const struct kit_program *program, const struct kit_step *step,
                        const struct kit_dialect *dialect, int variant, const shunt_shape *shape);

/* Writes the kit's own kernel for a step of any kind, and uploads the constants that it reads. */
shunt_status kit_kernel_generate(struct kit_program *program, const struct kit_step *step,
                                 const struct kit_dialect *dialect, int variant,
                                 struct kit_kernel *kernel);
void kit_kernel_clear(struct kit_kernel *kernel);

/* Evaluates the kernel's sizes and group count. Fails if an index would not fit in 32 bits. */
shunt_status kit_kernel_bind(const struct kit_program *program, const struct kit_kernel *kernel,
                             struct kit_sizer *sizer, int32_t *sizes, int64_t *groups);
/* Likewise for a shape that kit_binding_check has passed, and says whether any has changed. */
shunt_status kit_kernel_resize(const struct kit_kernel *kernel, struct kit_sizer *sizer,
                               int32_t *sizes, int64_t *groups, bool *changed);

/* Builds a kernel round a template. A failure sticks, and kit_writer_finish reports it; every
 * function accepts the NULL that kit_writer_create returns when memory runs out.
 *
 * The source is the prelude, then KIT_PARAMETERS (the declarations of all arguments) and
 * KIT_ARGUMENTS (their names), then all that was written, in order. Macros that stand for buffers
 * and sizes work inside any function that takes KIT_PARAMETERS. */
struct kit_writer;

struct kit_writer *kit_writer_create(struct kit_program *program,
                                     const struct kit_dialect *dialect);

void kit_write(struct kit_writer *writer, const char *format, ...) SHUNT_PRINTF(2, 3);

/* Defines NAME as an integer literal, or as a size argument when the dim is symbolic. */
void kit_define(struct kit_writer *writer, const char *name, shunt_dim value);
void kit_define_real(struct kit_writer *writer, const char *name, double value);

/* Defines NAME as the buffer's argument, a pointer to its storage type, and uploads a constant. */
void kit_define_buffer(struct kit_writer *writer, const char *name, size_t buffer, bool written);

/* Likewise, with NAME_OFFSET, and NAME_DIM0, NAME_STRIDE0 and so on for each axis. */
void kit_define_view(struct kit_writer *writer, const char *name, const struct kit_view *view,
                     bool written);

/* Defines BITS, WORDS, BLOCK, BLOCKS, CODES, SCALES, SCALE_TYPE and ZERO_TYPE, and ZEROS if there
 * are any. MIDDLE is the zero point where there are none, and otherwise 0. */
struct kit_blocks;
void kit_define_blocks(struct kit_writer *writer, const struct kit_blocks *blocks);

/* Defines A and A_OFFSET as a matmul's one row. If it has a norm, they are that norm's input, and
 * EPSILON is defined, and GAIN and GAIN_OFFSET if the norm has a scale. */
void kit_define_row(struct kit_writer *writer, const struct kit_step *step);

/* Defines BATCHES, ROWS, COLUMNS and EPILOGUE_WIDTH, and the chain as two functions, so that a
 * template can issue its loads early:
 *
 *     epilogue_inputs epilogue_load(KIT_PARAMETERS, int batch, int row, int column);
 *     void epilogue_store(KIT_PARAMETERS, int batch, int row, int column, epilogue_inputs inputs,
 *                         const RESULT_TYPE result[EPILOGUE_WIDTH]);
 *
 * Each handles `width` columns (1, 2, 4 or 8) from `column`, a multiple of `width` below COLUMNS,
 * and leaves out those past the end. Accesses are as wide as the views allow. RESULT_TYPE is float
 * for f16, bf16 and f32. */
void kit_write_epilogue(struct kit_writer *writer, const struct kit_chain *chain, int width);

/* Frees the writer. */
shunt_status kit_writer_finish(struct kit_writer *writer, shunt_dim groups, int64_t group_size,
                               struct kit_kernel *kernel);

#endif
