/* A backend for tests, with two devices whose memory the host cannot read: handles are opaque and
 * bytes are scrambled. A stream does nothing until it is waited for, directly or through an event,
 * so work that the host has not ordered runs in the wrong order. Misuse is logged as an error. */
#ifndef SHUNT_TEST_DEVICE_H
#define SHUNT_TEST_DEVICE_H

#include <shunt/plugin.h>

enum { DEVICE_ALIGNMENT = 16 };

struct device {
    const shunt_scope *scope;
    size_t index;
    struct stream *default_stream;
};

/* Work for a stream, which frees it. */
struct job {
    struct job *next;
    void (*run)(struct job *job);
};

extern const shunt_host *host;
extern const shunt_memory device_memory;
extern const shunt_reader test_reader;

shunt_status device_open(const shunt_scope *scope, size_t index, void **handle);
void device_close(void *device);
void device_enqueue(struct device *device, void *handle, struct job *job);
void device_read(struct device *device, shunt_buffer from, void *to, uint64_t bytes);
void device_write(struct device *device, shunt_buffer to, const void *from, uint64_t bytes);

/* The interpreter, for f32 and i64. */
bool interpreter_knows(const shunt_node_info *node);
shunt_status interpreter_compile(void *device, const shunt_scope *scope, const shunt_graph *segment,
                                 void **result);
shunt_status interpreter_bind(void *program, const shunt_shape *shape, void **result,
                              uint64_t *scratch_bytes);
shunt_status interpreter_run(void *binding, const shunt_launch *launch);
void interpreter_release(void *program, void *handle);

/* Zeroed memory. A test cannot go on without it. */
void *must_allocate(size_t count, size_t size);

#endif
