/* Packs the weights of a quantised matmul, and writes blocks.kit, which reads them. */
#include "generate.h"
#include "kit/quantised.h"

static const char blocks_source[] = {
#include "plugin-api/kit/emit/blocks.kit.inc"
};

void kit_define_blocks(struct kit_writer *writer, const struct kit_blocks *blocks)
{
    const bool has_zeros = blocks->zeros != KIT_NO_BUFFER;

    kit_define(writer, "BITS", blocks->bits);
    kit_define(writer, "WORDS", blocks->words);
    kit_define(writer, "BLOCK", blocks->block);
    kit_define(writer, "BLOCKS", blocks->count);
    kit_define(writer, "MIDDLE", has_zeros ? 0 : blocks->middle);
    kit_define_buffer(writer, "CODES", blocks->codes, false);
    kit_define_buffer(writer, "SCALES", blocks->scales, false);
    kit_define_type(writer, "SCALE_TYPE", blocks->scale_dtype);
    kit_define_type(writer, "ZERO_TYPE", blocks->zero_dtype);
    if (has_zeros)
        kit_define_buffer(writer, "ZEROS", blocks->zeros, false);
}

void kit_write_blocks(struct kit_writer *writer, const struct kit_step *step)
{
    struct kit_blocks blocks;

    kit_writer_note(writer, kit_blocks_pack(writer->program, step, KIT_CODE_PANEL, false, &blocks));
    if (writer->status != SHUNT_OK)
        return;
    kit_define(writer, "PANEL", KIT_CODE_PANEL);
    kit_define_blocks(writer, &blocks);
    kit_write(writer, "%s", blocks_source);
}
