/* Completes the kit's source as a GLSL shader, and compiles it with glslang. */
#include "pipeline.h"

#include <glslang/Include/glslang_c_interface.h>
#include <glslang/Public/resource_limits_c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char dialect_source[] = {
#include "plugins/vulkan/glsl/dialect.glsl.inc"
};
static const char pairs_source[] = {
#include "plugins/vulkan/glsl/pairs.glsl.inc"
};
static const char memory_source[] = {
#include "plugins/vulkan/glsl/memory.glsl.inc"
};
static const char math_source[] = {
#include "plugins/vulkan/glsl/math.glsl.inc"
};

shunt_status vulkan_write_prelude(struct vulkan_device *device)
{
    const struct vulkan_abilities *has = &device->abilities;
    const struct kit_dialect *dialect = &device->compiler.dialect;

    if (asprintf(&device->prelude,
                 "#define HAS_INT64 %d\n#define KIT_HAS_F64 %d\n#define "
                 "HAS_STORAGE8 %d\n"
                 "#define HAS_STORAGE16 %d\n#define KEEPS_SPECIALS %d\n#define ROUNDS_F16 %d\n"
                 "#define SUBGROUP_SIZE %d\n#define MATRIX_ROWS %d\n#define MATRIX_COLUMNS %d\n"
                 "#define MATRIX_DEPTH %d\n#define MATRIX_REDUCES %d\n%s%s%s%s",
                 has->int64, has->f64, has->storage8, has->storage16, has->keeps_specials,
                 has->rounds_f16, (int)dialect->subgroup_size, (int)dialect->matrix.rows,
                 (int)dialect->matrix.columns, (int)dialect->matrix.depth, dialect->matrix.reduces,
                 dialect_source, has->int64 ? "" : pairs_source, memory_source, math_source) >= 0)
        return SHUNT_OK;
    device->prelude = NULL;
    return vulkan_out_of_memory();
}

bool vulkan_has_full_subgroups(const struct vulkan_device *device, const struct kit_kernel *kernel)
{
    const int64_t size = device->compiler.dialect.subgroup_size;

    return size > 1 && kernel->group_size % size == 0;
}

/* GLSL has no pointers, so a buffer gets a reader and a writer for each width of access. */
static void declare_buffers(FILE *stream, const struct kit_kernel *kernel)
{
    for (size_t i = 0; i < kernel->argument_count; i++) {
        const struct kit_argument *argument = &kernel->arguments[i];
        const size_t size = shunt_dtype_size(argument->dtype);

        for (size_t width = 1; width * size <= 16; width *= 2) {
            fprintf(stream, "VIEW_%zu(%zu, %s, kit_block%zu_%zu, kit_view%zu_%zu)\n", width * size,
                    i, argument->written ? "" : "readonly", i, width, i, width);
            for (int writing = 0; writing <= argument->written; writing++)
                fprintf(stream, "%s_%zu(kit_buffer%zu_%s%zu, kit_view%zu_%zu, %zuu)\n",
                        writing ? "WRITER" : "READER", width * size, i, writing ? "write" : "read",
                        width, i, width, width);
        }
    }
}

static void write_main(FILE *stream, const struct kit_kernel *kernel)
{
    if (kernel->resizable)
        fprintf(stream, "layout(binding = %zu)", kernel->argument_count);
    else
        fputs("layout(push_constant)", stream);
    fputs(" uniform kit_constants {\n    int kit_groups", stream);
    for (size_t i = 0; i < kernel->size_count; i++)
        fprintf(stream, ", kit_size%zu", i);
    fputs(";\n};\nvoid main()\n{\n", stream);
    for (size_t i = 0; i < kernel->argument_count; i++)
        fprintf(stream, "    const int kit_buffer%zu = 0;\n", i);
    fputs("    if (KIT_GROUP < kit_groups)\n        " KIT_ENTRY "(KIT_ARGUMENTS);\n}\n", stream);
}

char *vulkan_shader_text(const struct vulkan_device *device, const struct kit_kernel *kernel)
{
    char *text = NULL;
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);

    if (!stream)
        return NULL;
    fprintf(stream, "#version 450\n#define FULL_SUBGROUPS %d\n%s",
            vulkan_has_full_subgroups(device, kernel), device->prelude);
    declare_buffers(stream, kernel);
    fputs(kernel->source + strlen(device->prelude), stream);
    write_main(stream, kernel);

    const bool failed = ferror(stream);

    if (fclose(stream) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}

static shunt_status refuse(const char *log)
{
    return kit_host->fail(SHUNT_ERROR_BACKEND, "glslang failed: %s", log);
}

static shunt_status translate(const glslang_input_t *input, glslang_shader_t *shader,
                              glslang_program_t *program, uint32_t **words, size_t *bytes)
{
    if (!glslang_shader_preprocess(shader, input) || !glslang_shader_parse(shader, input))
        return refuse(glslang_shader_get_info_log(shader));
    glslang_program_add_shader(program, shader);
    if (!glslang_program_link(program, (int)input->messages))
        return refuse(glslang_program_get_info_log(program));
    glslang_program_SPIRV_generate_with_options(
        program, input->stage, &(glslang_spv_options_t){.disable_optimizer = true});
    *bytes = glslang_program_SPIRV_get_size(program) * sizeof **words;
    *words = malloc(*bytes);
    if (!*words)
        return vulkan_out_of_memory();
    glslang_program_SPIRV_get(program, *words);
    return SHUNT_OK;
}

static void start_glslang(void)
{
    glslang_initialize_process();
}

shunt_status vulkan_shader_compile(const struct vulkan_device *device, const char *text,
                                   uint32_t **words, size_t *bytes)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;

    pthread_once(&started, start_glslang);

    const bool reduces = device->compiler.dialect.matrix.reduces;
    const glslang_input_t input = {
        .language = GLSLANG_SOURCE_GLSL,
        .stage = GLSLANG_STAGE_COMPUTE,
        .client = GLSLANG_CLIENT_VULKAN,
        .client_version = reduces ? GLSLANG_TARGET_VULKAN_1_3 : GLSLANG_TARGET_VULKAN_1_1,
        .target_language = GLSLANG_TARGET_SPV,
        .target_language_version = reduces ? GLSLANG_TARGET_SPV_1_6 : GLSLANG_TARGET_SPV_1_3,
        .code = text,
        .default_version = 450,
        .default_profile = GLSLANG_NO_PROFILE,
        .messages = GLSLANG_MSG_SPV_RULES_BIT | GLSLANG_MSG_VULKAN_RULES_BIT,
        .resource = glslang_default_resource(),
    };
    glslang_shader_t *shader = glslang_shader_create(&input);
    glslang_program_t *program = glslang_program_create();
    const shunt_status status = translate(&input, shader, program, words, bytes);

    glslang_program_delete(program);
    glslang_shader_delete(shader);
    return status;
}
