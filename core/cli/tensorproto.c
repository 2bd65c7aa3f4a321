/* ONNX's TensorProto. The command works without nanopb, so the few fields are decoded here. */
#include "tensor.h"

#include <inttypes.h>

enum wire { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

enum {
    FIELD_DIMS = 1,
    FIELD_DATA_TYPE = 2,
    FIELD_FLOAT_DATA = 4,
    FIELD_INT32_DATA = 5,
    FIELD_INT64_DATA = 7,
    FIELD_RAW_DATA = 9,
    FIELD_DOUBLE_DATA = 10,
    FIELD_UINT64_DATA = 11,
    FIELD_EXTERNAL_DATA = 13,
};

/* By ONNX's number: the dtype, and the field that holds it when there is no raw data. Types of 8
 * bits or fewer that shunt lacks take a byte for each element, and the floats keep their codes. */
static const struct element_type {
    shunt_dtype dtype;
    unsigned field;
    enum wire wire;
    unsigned bits; /* of an element that is less than a byte */
} element_types[] = {
    [1] = {SHUNT_F32, FIELD_FLOAT_DATA, WIRE_FIXED32},
    [2] = {SHUNT_U8, FIELD_INT32_DATA, WIRE_VARINT},
    [3] = {SHUNT_I8, FIELD_INT32_DATA, WIRE_VARINT},
    [4] = {SHUNT_U16, FIELD_INT32_DATA, WIRE_VARINT},
    [5] = {SHUNT_I16, FIELD_INT32_DATA, WIRE_VARINT},
    [6] = {SHUNT_I32, FIELD_INT32_DATA, WIRE_VARINT},
    [7] = {SHUNT_I64, FIELD_INT64_DATA, WIRE_VARINT},
    [9] = {SHUNT_BOOL, FIELD_INT32_DATA, WIRE_VARINT},
    [10] = {SHUNT_F16, FIELD_INT32_DATA, WIRE_VARINT},
    [11] = {SHUNT_F64, FIELD_DOUBLE_DATA, WIRE_FIXED64},
    [12] = {SHUNT_U32, FIELD_UINT64_DATA, WIRE_VARINT},
    [13] = {SHUNT_U64, FIELD_UINT64_DATA, WIRE_VARINT},
    [16] = {SHUNT_BF16, FIELD_INT32_DATA, WIRE_VARINT},
    [17] = {SHUNT_U8, FIELD_INT32_DATA, WIRE_VARINT},
    [18] = {SHUNT_U8, FIELD_INT32_DATA, WIRE_VARINT},
    [19] = {SHUNT_U8, FIELD_INT32_DATA, WIRE_VARINT},
    [20] = {SHUNT_U8, FIELD_INT32_DATA, WIRE_VARINT},
    [21] = {SHUNT_U8, FIELD_INT32_DATA, WIRE_VARINT, 4},
    [22] = {SHUNT_I8, FIELD_INT32_DATA, WIRE_VARINT, 4},
    [23] = {SHUNT_U8, FIELD_INT32_DATA, WIRE_VARINT, 4},
    [24] = {SHUNT_U8, FIELD_INT32_DATA, WIRE_VARINT},
    [25] = {SHUNT_U8, FIELD_INT32_DATA, WIRE_VARINT, 2},
    [26] = {SHUNT_I8, FIELD_INT32_DATA, WIRE_VARINT, 2},
    [27] = {SHUNT_U8, FIELD_INT32_DATA, WIRE_VARINT, 6},
    [28] = {SHUNT_U8, FIELD_INT32_DATA, WIRE_VARINT, 6},
};

struct field {
    uint64_t number;
    enum wire wire;
    struct bytes payload; /* one encoded number, or the bytes of a WIRE_BYTES */
};

static bool malformed(void)
{
    return fail("it is neither a .npy file nor a whole ONNX tensor");
}

static bool take_number(struct bytes *bytes, enum wire wire, uint64_t *number)
{
    struct bytes taken;

    *number = 0;
    if (wire == WIRE_FIXED32 || wire == WIRE_FIXED64) {
        if (!bytes_take(bytes, wire == WIRE_FIXED32 ? 4 : 8, &taken))
            return malformed();
        *number = bytes_number(taken, false);
        return true;
    }
    for (unsigned shift = 0; wire == WIRE_VARINT && shift < 64 && bytes_take(bytes, 1, &taken);
         shift += 7) {
        *number |= (uint64_t)(*taken.at & 0x7f) << shift;
        if (*taken.at < 0x80)
            return true;
    }
    return malformed();
}

static bool take_field(struct bytes *message, struct field *field)
{
    uint64_t number;

    if (!take_number(message, WIRE_VARINT, &number))
        return false;
    *field = (struct field){number >> 3, (enum wire)(number & 7), *message};
    if (!take_number(message, field->wire == WIRE_BYTES ? WIRE_VARINT : field->wire, &number))
        return false;
    if (field->wire == WIRE_BYTES)
        return bytes_take(message, number, &field->payload) || malformed();
    field->payload.count -= message->count;
    return true;
}

const struct bytes *proto_messages(struct bytes message, unsigned number, size_t *count)
{
    struct bytes *found = NULL;
    struct field field;

    /* The first pass counts them. */
    for (int pass = 0; pass < 2; pass++) {
        found = pass ? kept(*count, sizeof *found) : NULL;
        *count = 0;
        for (struct bytes rest = message; rest.count > 0;) {
            if (!take_field(&rest, &field))
                return NULL;
            if (field.number != number || field.wire != WIRE_BYTES)
                continue;
            if (found)
                found[*count] = field.payload;
            ++*count;
        }
    }
    return found;
}

/* Counts the numbers of a repeated field, packed or not, and stores them unless `into` is NULL. */
static bool read_repeated(struct bytes message, unsigned number, enum wire wire,
                          const shunt_tensor *into, size_t *count)
{
    struct field field;
    uint64_t bits;

    for (*count = 0; message.count > 0;) {
        if (!take_field(&message, &field))
            return false;
        for (; field.number == number && field.payload.count > 0; ++*count) {
            if (!take_number(&field.payload, wire, &bits))
                return false;
            if (into)
                tensor_store_bits(into, *count, bits);
        }
    }
    return true;
}

static bool read_layout(struct bytes message, struct element_type *type, struct bytes *raw)
{
    struct field field;
    uint64_t code = 0;

    while (message.count > 0) {
        if (!take_field(&message, &field))
            return false;
        if (field.number == FIELD_DATA_TYPE && !take_number(&field.payload, field.wire, &code))
            return false;
        if (field.number == FIELD_EXTERNAL_DATA)
            return fail("its data is in another file");
        if (field.number == FIELD_RAW_DATA)
            *raw = field.payload;
    }
    if (code == 0)
        return malformed();
    if (code < sizeof element_types / sizeof *element_types)
        *type = element_types[code];
    return type->dtype || fail("ONNX element type %" PRIu64 " is not supported", code);
}

/* The bytes are a stream of elements, each starting at its lowest bit. */
static shunt_tensor *unpack_narrow(shunt_context *context, struct element_type type, size_t rank,
                                   const int64_t *dims, struct bytes data)
{
    const unsigned sign = type.dtype == SHUNT_I8 ? 1U << (type.bits - 1) : 0;
    size_t count = data.count * 8 / type.bits;
    shunt_tensor *tensor;

    while (count > 0 && !dims_hold(rank, dims, count) &&
           (count - 1) * type.bits > (data.count - 1) * 8)
        count--;
    if (!dims_hold(rank, dims, count)) {
        fail("its %s of data do not fit [%s] elements of %u bits", counted(data.count, "byte"),
             list_text(rank, dims), type.bits);
        return NULL;
    }
    tensor = tensor_create(context, NULL, type.dtype, rank, dims);
    for (size_t i = 0; tensor && i < count; i++) {
        const size_t at = i * type.bits / 8;
        const struct bytes pair = {data.at + at, at + 1 < data.count ? 2 : 1};
        const uint64_t code =
            bytes_number(pair, false) >> i * type.bits % 8 & ((1U << type.bits) - 1);

        tensor_store_bits(tensor, i, (code ^ sign) - sign);
    }
    return tensor;
}

shunt_tensor *tensorproto_decode(shunt_context *context, struct bytes file)
{
    shunt_tensor shape = {.dtype = SHUNT_I64};
    struct element_type type = {0};
    struct bytes raw = {0};
    shunt_tensor *tensor;
    size_t rank;
    size_t count;

    if (!read_layout(file, &type, &raw) ||
        !read_repeated(file, FIELD_DIMS, WIRE_VARINT, NULL, &rank) ||
        !read_repeated(file, type.field, type.wire, NULL, &count))
        return NULL;
    shape.data = kept(rank, sizeof(int64_t));
    read_repeated(file, FIELD_DIMS, WIRE_VARINT, &shape, &rank);
    /* Where elements divide a byte, each listed number is a byte of them. */
    if (raw.count == 0 && type.bits && 8 % type.bits == 0) {
        const shunt_tensor bytes = {.dtype = SHUNT_U8, .data = kept(count, 1)};

        read_repeated(file, type.field, type.wire, &bytes, &count);
        raw = (struct bytes){bytes.data, count};
    }
    if (raw.count > 0 && type.bits)
        return unpack_narrow(context, type, rank, shape.data, raw);
    if (raw.count > 0)
        return tensor_unpack(context, type.dtype, rank, shape.data, raw, false);
    if (!dims_hold(rank, shape.data, count)) {
        fail("its shape [%s] does not hold %s", list_text(rank, shape.data),
             counted(count, "element"));
        return NULL;
    }
    tensor = tensor_create(context, NULL, type.dtype, rank, shape.data);
    if (tensor)
        read_repeated(file, type.field, type.wire, tensor, &count);
    return tensor;
}
