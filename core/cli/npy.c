/* NumPy's .npy files, in formats 1 to 3. */
#include "tensor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define BLANKS " \t\r\n"
#define HEADER_ALIGNMENT 64

static const char *const type_codes[] = {
    [SHUNT_BOOL] = "b1", [SHUNT_I8] = "i1",  [SHUNT_I16] = "i2", [SHUNT_I32] = "i4",
    [SHUNT_I64] = "i8",  [SHUNT_U8] = "u1",  [SHUNT_U16] = "u2", [SHUNT_U32] = "u4",
    [SHUNT_U64] = "u8",  [SHUNT_F16] = "f2", [SHUNT_F32] = "f4", [SHUNT_F64] = "f8",
};

struct header {
    shunt_dtype dtype;
    bool big_endian;
    bool fortran_order;
    size_t rank;
    int64_t *dims;
};

/* The text that follows a key in the header, which is a Python dict; "" if the key is absent. */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);

    at = at ? strchr(at, ':') : NULL;
    return at ? at + 1 + strspn(at + 1, BLANKS) : "";
}

static bool parse_dtype(const char *value, struct header *header)
{
    const size_t length = *value == '\'' || *value == '"' ? strcspn(value + 1, "'\"") : 0;
    const char *name = length ? text("%.*s", (int)length, value + 1) : "";

    if (!length)
        return fail("its header has no plain dtype");
    header->big_endian = *name == '>';
    for (shunt_dtype dtype = SHUNT_BOOL; dtype <= SHUNT_F64; dtype++)
        if (type_codes[dtype] && strcmp(name + strspn(name, "<>|"), type_codes[dtype]) == 0)
            header->dtype = dtype;
    return header->dtype || fail("its dtype '%s' is not a bool, an integer or a float", name);
}

static bool parse_shape(const char *value, struct header *header)
{
    header->dims = kept(strlen(value), sizeof *header->dims);
    if (*value++ != '(')
        return fail("its header has no shape");
    for (value += strspn(value, BLANKS); *value != ')';) {
        char *end;

        errno = 0;
        header->dims[header->rank++] = strtoimax(value, &end, 10);
        if (errno || end == value)
            return fail("its shape is malformed");
        /* Python 2 wrote an L after each dim. */
        value = end + strspn(end, "L," BLANKS);
    }
    return true;
}

static bool parse_header(struct bytes *file, struct header *header)
{
    struct bytes magic;
    struct bytes version;
    struct bytes length;
    struct bytes dict;
    const char *order;
    char *source;

    if (!bytes_take(file, strlen(NPY_MAGIC), &magic) || !bytes_take(file, 2, &version))
        return fail("its header is cut short");
    if (*version.at < 1 || *version.at > 3)
        return fail(".npy format %d is not one of 1, 2 and 3", *version.at);
    if (!bytes_take(file, *version.at == 1 ? 2 : 4, &length) ||
        !bytes_take(file, bytes_number(length, false), &dict))
        return fail("its header is cut short");
    source = memcpy(kept(dict.count + 1, 1), dict.at, dict.count);
    order = value_of(source, "fortran_order");
    header->fortran_order = strncmp(order, "True", strlen("True")) == 0;
    if (!header->fortran_order && strncmp(order, "False", strlen("False")) != 0)
        return fail("its header has no fortran_order");
    return parse_dtype(value_of(source, "descr"), header) &&
           parse_shape(value_of(source, "shape"), header);
}

/* A row-major copy of a tensor whose memory is in column-major order. */
static shunt_tensor *reorder(shunt_context *context, const shunt_tensor *tensor)
{
    int64_t *strides = kept(tensor->rank, sizeof *strides);
    shunt_tensor view = *tensor;

    for (size_t axis = 0; axis < tensor->rank; axis++)
        strides[axis] = axis ? strides[axis - 1] * tensor->dims[axis - 1] : 1;
    view.strides = strides;
    return tensor_clone(context, &view, NULL);
}

shunt_tensor *npy_decode(shunt_context *context, struct bytes file)
{
    struct header header = {0};
    shunt_tensor *stored;
    shunt_tensor *tensor;

    if (!parse_header(&file, &header))
        return NULL;
    stored =
        tensor_unpack(context, header.dtype, header.rank, header.dims, file, header.big_endian);
    if (!stored || !header.fortran_order)
        return stored;
    tensor = reorder(context, stored);
    shunt_tensor_destroy(stored);
    return tensor;
}

static void write_header(FILE *file, const shunt_tensor *tensor)
{
    const shunt_dtype dtype = tensor->dtype == SHUNT_BF16 ? SHUNT_F32 : tensor->dtype;
    const char order = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<';
    const char *dict = text("{'descr': '%c%s', 'fortran_order': False, 'shape': (%s%s), }",
                            shunt_dtype_size(dtype) > 1 ? order : '|', type_codes[dtype],
                            list_text(tensor->rank, tensor->dims), tensor->rank == 1 ? "," : "");
    const int version = strlen(dict) < UINT16_MAX - HEADER_ALIGNMENT ? 1 : 2;
    const size_t length_bytes = version == 1 ? 2 : 4;
    const size_t preamble = strlen(NPY_MAGIC) + 2 + length_bytes;
    const size_t length = ((preamble + strlen(dict)) | (HEADER_ALIGNMENT - 1)) + 1 - preamble;

    fprintf(file, "%s%c%c", NPY_MAGIC, version, 0);
    for (size_t i = 0; i < length_bytes; i++)
        fputc((unsigned char)(length >> 8 * i), file);
    fprintf(file, "%-*s\n", (int)length - 1, dict);
}

static void write_elements(FILE *file, const shunt_tensor *tensor)
{
    const size_t count = tensor_count(tensor);

    if (tensor->dtype == SHUNT_BF16) {
        for (size_t i = 0; i < count; i++)
            fwrite(&(float){(float)tensor_real(tensor, i)}, sizeof(float), 1, file);
    } else if (count > 0) {
        fwrite(tensor_element(tensor, 0), shunt_dtype_size(tensor->dtype), count, file);
    }
}

bool npy_write(const shunt_tensor *tensor, const char *path)
{
    FILE *file = fopen(path, "wb");
    bool written = false;

    if (file) {
        write_header(file, tensor);
        write_elements(file, tensor);
        written = !ferror(file);
        written = fclose(file) == 0 && written;
    }
    return written || fail("cannot write %s: %s", path, strerror(errno));
}
