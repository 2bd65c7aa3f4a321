/* Dense host tensors, and their files. The caller destroys each with shunt_tensor_destroy.
 * A function that gives NULL or false has recorded a failure. */
#ifndef CLI_TENSOR_H
#define CLI_TENSOR_H

#include "print.h"

shunt_tensor *tensor_create(shunt_context *context, const char *device, shunt_dtype dtype,
                            size_t rank, const int64_t *dims);
/* A dense copy on the device, or on the host for NULL. */
shunt_tensor *tensor_clone(shunt_context *context, const shunt_tensor *tensor, const char *device);

size_t tensor_count(const shunt_tensor *tensor);
unsigned char *tensor_element(const shunt_tensor *tensor, size_t index);
double tensor_real(const shunt_tensor *tensor, size_t index);
/* Integers are exact. */
const char *element_text(const shunt_tensor *tensor, size_t index);
const char *list_text(size_t count, const int64_t *numbers);
/* Such as "f32[1, 1000]". */
const char *type_text(const shunt_tensor *tensor);

/* Keeps as many of the low bits as the dtype has. */
void tensor_store_bits(const shunt_tensor *tensor, size_t index, uint64_t bits);
/* A float is rounded. Any other dtype gets whether the value is at least zero. */
void tensor_store_real(const shunt_tensor *tensor, size_t index, double value);
/* Floats are uniform from -1 to 1. Integers are 0 or 1, so that indices and masks are valid. */
void tensor_randomise(const shunt_tensor *tensor, uint64_t seed);

/* What is left to read of a file. */
struct bytes {
    const unsigned char *at;
    size_t count;
};

/* Moves the first `count` bytes to `taken`, if there are that many. */
bool bytes_take(struct bytes *bytes, uint64_t count, struct bytes *taken);
uint64_t bytes_number(struct bytes bytes, bool big_endian);

/* Whether the dims are valid and hold exactly `count` elements. */
bool dims_hold(size_t rank, const int64_t *dims, size_t count);
/* A tensor of the packed elements, which must be exactly as many as the dims hold. */
shunt_tensor *tensor_unpack(shunt_context *context, shunt_dtype dtype, size_t rank,
                            const int64_t *dims, struct bytes data, bool big_endian);

/* Reads to the end without seeking, so that a pipe will do. The caller frees `*data`. */
bool read_file(const char *path, char **data, size_t *size);
/* Reads a .npy file or an ONNX TensorProto. */
shunt_tensor *tensor_read(shunt_context *context, const char *path);

#define NPY_MAGIC "\x93NUMPY"
shunt_tensor *npy_decode(shunt_context *context, struct bytes file);
shunt_tensor *tensorproto_decode(shunt_context *context, struct bytes file);
/* The messages that a field of a protobuf message holds. */
const struct bytes *proto_messages(struct bytes message, unsigned number, size_t *count);
/* NumPy has no bf16, so that is written as f32. */
bool npy_write(const shunt_tensor *tensor, const char *path);

#endif
