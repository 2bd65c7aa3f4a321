/* Collects a kernel's text, buffers and sizes. */
#include "writer.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

static const char portable_source[] = {
#include "plugin-api/kit/emit/portable.kit.inc"
};

struct kit_phrase kit_phrase(const char *format, ...)
{
    struct kit_phrase phrase;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

static shunt_status out_of_memory(void)
{
    return kit_host->fail(SHUNT_ERROR_MEMORY, "memory ran out while writing a kernel");
}

static shunt_status too_large(int64_t size)
{
    return kit_host->fail(SHUNT_ERROR_UNSUPPORTED,
                          "a size of %" PRId64 " is past the 32-bit indices that kernels use",
                          size);
}

static bool fits_index(int64_t size)
{
    return size >= -INT32_MAX && size <= INT32_MAX;
}

void kit_writer_note(struct kit_writer *writer, shunt_status status)
{
    if (writer->status == SHUNT_OK)
        writer->status = status;
}

void kit_writer_out_of_memory(struct kit_writer *writer)
{
    if (writer->status == SHUNT_OK)
        writer->status = out_of_memory();
}

struct kit_writer *kit_writer_create(struct kit_program *program, const struct kit_dialect *dialect)
{
    struct kit_writer *writer = calloc(1, sizeof *writer);

    if (!writer)
        return NULL;
    writer->program = program;
    writer->dialect = dialect;
    writer->stream = open_memstream(&writer->body, &writer->body_bytes);
    if (writer->stream)
        return writer;
    free(writer);
    return NULL;
}

void kit_write(struct kit_writer *writer, const char *format, ...)
{
    va_list arguments;

    if (!writer)
        return;
    va_start(arguments, format);
    if (vfprintf(writer->stream, format, arguments) < 0)
        kit_writer_out_of_memory(writer);
    va_end(arguments);
}

struct kit_phrase kit_size(struct kit_writer *writer, shunt_dim dim)
{
    struct kit_kernel *kernel = &writer->kernel;
    size_t at = 0;

    if (shunt_dim_is_constant(dim)) {
        if (!fits_index(dim) && writer->status == SHUNT_OK)
            writer->status = too_large(dim);
        return kit_phrase(dim < 0 ? "(%" PRId64 ")" : "%" PRId64, dim);
    }
    while (at < kernel->size_count && kernel->sizes[at] != dim)
        at++;
    if (at == kernel->size_count) {
        shunt_dim *sizes = reallocarray(kernel->sizes, at + 1, sizeof *sizes);

        if (sizes) {
            kernel->sizes = sizes;
            sizes[kernel->size_count++] = dim;
        } else {
            kit_writer_out_of_memory(writer);
        }
    }
    return kit_phrase("kit_size%zu", at);
}

struct kit_phrase kit_divisor(struct kit_writer *writer, shunt_dim dim)
{
    return kit_size(writer, dim == 0 ? 1 : dim);
}

struct kit_phrase kit_wide_size(struct kit_writer *writer, shunt_dim dim)
{
    return shunt_dim_is_constant(dim) ? kit_integer(SHUNT_I64, dim)
                                      : kit_phrase("KIT_CAST(i64, %s)", kit_size(writer, dim).text);
}

struct kit_phrase kit_pointer(struct kit_writer *writer, size_t buffer, bool written)
{
    struct kit_kernel *kernel = &writer->kernel;
    size_t at = 0;

    while (at < kernel->argument_count && kernel->arguments[at].buffer != buffer)
        at++;
    if (at == kernel->argument_count) {
        struct kit_argument *arguments = reallocarray(kernel->arguments, at + 1, sizeof *arguments);

        if (!arguments) {
            kit_writer_out_of_memory(writer);
            return kit_phrase("0");
        }
        kernel->arguments = arguments;
        arguments[kernel->argument_count++] =
            (struct kit_argument){buffer, writer->program->buffers[buffer].dtype, false};
        if (writer->status == SHUNT_OK)
            writer->status = kit_upload(writer->program, buffer);
    }
    kernel->arguments[at].written |= written;
    return kit_phrase("KIT_POINTER(%s, kit_buffer%zu)",
                      shunt_dtype_name(writer->program->buffers[buffer].dtype), at);
}

struct kit_phrase kit_alarm_pointer(struct kit_writer *writer)
{
    size_t buffer = 0;

    if (writer->status == SHUNT_OK)
        writer->status = kit_alarm(writer->program, &buffer);
    return kit_pointer(writer, buffer, true);
}

void kit_define(struct kit_writer *writer, const char *name, shunt_dim value)
{
    if (writer)
        kit_write(writer, "#define %s %s\n", name, kit_size(writer, value).text);
}

void kit_define_real(struct kit_writer *writer, const char *name, double value)
{
    kit_write(writer, "#define %s %s\n", name, kit_real(SHUNT_F32, value).text);
}

void kit_define_type(struct kit_writer *writer, const char *name, shunt_dtype dtype)
{
    kit_write(writer, "#define %s %s\n", name, shunt_dtype_name(dtype));
}

void kit_define_buffer(struct kit_writer *writer, const char *name, size_t buffer, bool written)
{
    if (writer)
        kit_write(writer, "#define %s %s\n", name, kit_pointer(writer, buffer, written).text);
}

void kit_define_view(struct kit_writer *writer, const char *name, const struct kit_view *view,
                     bool written)
{
    kit_define_buffer(writer, name, view->buffer, written);
    kit_define(writer, kit_phrase("%s_OFFSET", name).text, view->offset);
    for (size_t axis = 0; axis < view->rank; axis++) {
        kit_define(writer, kit_phrase("%s_DIM%zu", name, axis).text, view->dims[axis]);
        kit_define(writer, kit_phrase("%s_STRIDE%zu", name, axis).text, view->strides[axis]);
    }
}

size_t kit_write_distance(struct kit_writer *writer, const struct kit_view *view, size_t first,
                          size_t count, const char *index, bool wide)
{
    const struct kit_program *program = writer->program;
    shunt_dim inner = 1;
    size_t end = first + count;
    size_t terms = 0;

    while (end > first) {
        const shunt_dim stride = view->strides[--end];
        shunt_dim length = view->dims[end];

        /* Axes that this view walks evenly cost one division between them. */
        while (end > first && length != 1 &&
               (view->dims[end - 1] == 1 ||
                view->strides[end - 1] == kit_dim(program, SHUNT_DIM_MUL, stride, length)))
            length = kit_dim(program, SHUNT_DIM_MUL, length, view->dims[--end]);
        if (stride != 0 && length != 1) {
            kit_write(writer, "%s%sKIT_DIVIDE(%s, %s)", wide ? "kit_add_product(" : " + ",
                      end > first ? "KIT_MODULO(" : "", index, kit_divisor(writer, inner).text);
            if (end > first)
                kit_write(writer, ", %s)", kit_divisor(writer, length).text);
            kit_write(writer, wide ? ", %s, " : " * %s",
                      (wide ? kit_wide_size : kit_size)(writer, stride).text);
            terms++;
        }
        inner = kit_dim(program, SHUNT_DIM_MUL, inner, length);
    }
    return terms;
}

static void print_signature(FILE *stream, const struct kit_writer *writer)
{
    const struct kit_kernel *kernel = &writer->kernel;

    fputs("#define KIT_PARAMETERS", stream);
    for (size_t i = 0; i < kernel->argument_count; i++)
        fprintf(stream, "%s KIT_BUFFER(%s, kit_buffer%zu)", i ? "," : "",
                shunt_dtype_name(kernel->arguments[i].dtype), i);
    for (size_t i = 0; i < kernel->size_count; i++)
        fprintf(stream, ", int kit_size%zu", i);
    fputs("\n#define KIT_ARGUMENTS", stream);
    for (size_t i = 0; i < kernel->argument_count; i++)
        fprintf(stream, "%s KIT_PASS(kit_buffer%zu)", i ? "," : "", i);
    for (size_t i = 0; i < kernel->size_count; i++)
        fprintf(stream, ", kit_size%zu", i);
    fputc('\n', stream);
}

static shunt_status assemble(struct kit_writer *writer)
{
    size_t bytes;
    FILE *stream = open_memstream(&writer->kernel.source, &bytes);

    if (!stream)
        return out_of_memory();
    fprintf(stream, "%s\n#define KIT_SOFTWARE %d\n%s\n", writer->dialect->prelude,
            writer->dialect->software, portable_source);
    print_signature(stream, writer);
    fputs(writer->body, stream);

    const bool failed = ferror(stream);

    return fclose(stream) != 0 || failed || !writer->kernel.source ? out_of_memory() : SHUNT_OK;
}

shunt_status kit_writer_finish(struct kit_writer *writer, shunt_dim groups, int64_t group_size,
                               struct kit_kernel *kernel)
{
    *kernel = (struct kit_kernel){0};
    if (!writer)
        return out_of_memory();
    if (fclose(writer->stream) != 0 || !writer->body)
        kit_writer_out_of_memory(writer);

    const shunt_status status = writer->status == SHUNT_OK ? assemble(writer) : writer->status;

    *kernel = writer->kernel;
    kernel->groups = groups;
    kernel->group_size = group_size;
    kernel->resizable =
        writer->program->decodes && (kernel->size_count || !shunt_dim_is_constant(groups));
    if (status != SHUNT_OK)
        kit_kernel_clear(kernel);
    free(writer->body);
    free(writer);
    return status;
}

void kit_kernel_clear(struct kit_kernel *kernel)
{
    free(kernel->source);
    free(kernel->arguments);
    free(kernel->sizes);
    *kernel = (struct kit_kernel){0};
}

shunt_status kit_kernel_bind(const struct kit_program *program, const struct kit_kernel *kernel,
                             struct kit_sizer *sizer, int32_t *sizes, int64_t *groups)
{
    for (size_t i = 0; i < kernel->argument_count; i++) {
        const int64_t elements =
            kit_sizer_value(sizer, program->buffers[kernel->arguments[i].buffer].elements);

        if (!fits_index(elements))
            return too_large(elements);
    }
    return kit_kernel_resize(kernel, sizer, sizes, groups, &(bool){false});
}

shunt_status kit_kernel_resize(const struct kit_kernel *kernel, struct kit_sizer *sizer,
                               int32_t *sizes, int64_t *groups, bool *changed)
{
    const int64_t before = *groups;

    *groups = kit_sizer_value(sizer, kernel->groups);
    *changed = *groups != before;
    for (size_t i = 0; i < kernel->size_count; i++) {
        const int64_t size = kit_sizer_value(sizer, kernel->sizes[i]);

        if (!fits_index(size))
            return too_large(size);
        *changed |= sizes[i] != size;
        sizes[i] = (int32_t)size;
    }
    if (*groups > INT32_MAX / kernel->group_size)
        return kit_host->fail(SHUNT_ERROR_UNSUPPORTED,
                              "%" PRId64 " workgroups are past the 32-bit indices that kernels use",
                              *groups);
    return SHUNT_OK;
}
