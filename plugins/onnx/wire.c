#include "wire.h"

#include <inttypes.h>
#include <pb_decode.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "ONNX's tensors are little-endian, and are used in place");

struct field {
    enum encoding encoding;
    uint64_t number;
    struct bytes bytes;
};

static pb_istream_t open_stream(struct bytes bytes)
{
    return pb_istream_from_buffer(bytes.data, bytes.size);
}

_Noreturn static void damaged(struct onnx *onnx, const pb_istream_t *stream, const char *cause)
{
    malformed(onnx, "the file is truncated or damaged: at byte %td, %s",
              (const uint8_t *)stream->state - (const uint8_t *)onnx->source->data, cause);
}

static uint64_t read_number(struct onnx *onnx, pb_istream_t *stream, enum encoding encoding)
{
    uint64_t number = 0;

    if (encoding == VARINT ? !pb_decode_varint(stream, &number)
                           : !pb_read(stream, (pb_byte_t *)&number, encoding == FIXED32 ? 4 : 8))
        damaged(onnx, stream, "a number is cut short or too long");
    return number;
}

static struct bytes read_bytes(struct onnx *onnx, pb_istream_t *stream)
{
    const uint64_t size = read_number(onnx, stream, VARINT);
    const struct bytes bytes = {stream->state, size};

    if (size > stream->bytes_left || !pb_read(stream, NULL, size))
        damaged(onnx, stream,
                format_text(onnx, "a field needs %" PRIu64 " bytes, but %zu remain", size,
                            stream->bytes_left));
    return bytes;
}

/* Moves past the next field with the tag `wanted`. Any may be DELIMITED, as packed numbers are. */
static bool next_field(struct onnx *onnx, pb_istream_t *stream, uint32_t wanted,
                       enum encoding expected, struct field *field)
{
    while (stream->bytes_left) {
        pb_wire_type_t type;
        uint32_t tag;
        bool ended;

        if (!pb_decode_tag(stream, &type, &tag, &ended) || !tag)
            damaged(onnx, stream, "a field has no valid tag");
        *field = (struct field){.encoding = (enum encoding)type};
        if (type == PB_WT_STRING)
            field->bytes = read_bytes(onnx, stream);
        else if (type == PB_WT_VARINT || type == PB_WT_32BIT || type == PB_WT_64BIT)
            field->number = read_number(onnx, stream, field->encoding);
        else
            damaged(onnx, stream, "a field has an unknown wire type");
        if (tag != wanted)
            continue;
        if (field->encoding != expected && field->encoding != DELIMITED)
            damaged(onnx, stream, "a field has the wrong wire type");
        return true;
    }
    return false;
}

int64_t wire_integer(struct onnx *onnx, struct bytes message, uint32_t field, int64_t absent)
{
    pb_istream_t stream = open_stream(message);
    int64_t integer = absent;

    for (struct field found; next_field(onnx, &stream, field, VARINT, &found);) {
        if (found.encoding != VARINT)
            damaged(onnx, &stream, "a field that should be an integer is not");
        integer = (int64_t)found.number;
    }
    return integer;
}

struct bytes wire_packed(struct onnx *onnx, struct bytes message, uint32_t field,
                         enum encoding encoding)
{
    pb_istream_t stream = open_stream(message);
    struct bytes part = {NULL, 0};

    for (struct field found; next_field(onnx, &stream, field, encoding, &found);)
        part = found.bytes;
    return part;
}

struct bytes wire_part(struct onnx *onnx, struct bytes message, uint32_t field)
{
    return wire_packed(onnx, message, field, DELIMITED);
}

static const char *text_of(struct onnx *onnx, struct bytes bytes)
{
    if (!bytes.size)
        return "";
    if (memchr(bytes.data, 0, bytes.size))
        malformed(onnx, "the file is damaged: a name holds a zero byte");
    return memcpy(allocate(onnx, bytes.size + 1, 1), bytes.data, bytes.size);
}

const char *wire_text(struct onnx *onnx, struct bytes message, uint32_t field)
{
    return text_of(onnx, wire_part(onnx, message, field));
}

struct parts wire_parts(struct onnx *onnx, struct bytes message, uint32_t field)
{
    pb_istream_t stream = open_stream(message);
    struct parts parts = {0, NULL};
    struct field found;

    while (next_field(onnx, &stream, field, DELIMITED, &found))
        parts.count++;
    parts.at = allocate(onnx, parts.count, sizeof *parts.at);
    stream = open_stream(message);
    for (size_t i = 0; i < parts.count && next_field(onnx, &stream, field, DELIMITED, &found); i++)
        parts.at[i] = found.bytes;
    return parts;
}

struct texts wire_texts(struct onnx *onnx, struct bytes message, uint32_t field)
{
    const struct parts parts = wire_parts(onnx, message, field);
    const struct texts texts = {parts.count, allocate(onnx, parts.count, sizeof *texts.at)};

    for (size_t i = 0; i < parts.count; i++)
        texts.at[i] = text_of(onnx, parts.at[i]);
    return texts;
}

size_t wire_numbers(struct onnx *onnx, struct bytes message, uint32_t field, enum encoding encoding,
                    void *numbers, size_t width)
{
    pb_istream_t stream = open_stream(message);
    size_t count = 0;

    for (struct field found; next_field(onnx, &stream, field, encoding, &found);) {
        pb_istream_t packed = open_stream(found.bytes);

        for (bool single = found.encoding == encoding; single || packed.bytes_left; count++) {
            const uint64_t number = single ? found.number : read_number(onnx, &packed, encoding);

            if (numbers)
                memcpy((char *)numbers + count * width, &number, width);
            single = false;
        }
    }
    return count;
}

struct list wire_list(struct onnx *onnx, struct bytes message, uint32_t field)
{
    const size_t count = wire_numbers(onnx, message, field, VARINT, NULL, 0);
    const struct list list = list_filled(onnx, count, 0);

    wire_numbers(onnx, message, field, VARINT, list.at, sizeof *list.at);
    for (size_t i = 0; i < count; i++)
        if (!shunt_dim_is_constant(list.at[i]))
            list.at[i] = SHUNT_DIM_LOWEST;
    return list;
}
