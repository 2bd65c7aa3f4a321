/* A model's constants on its devices, each packed and uploaded once. Thread-safe. */
#ifndef SHUNT_CORE_WEIGHTS_H
#define SHUNT_CORE_WEIGHTS_H

#include "dispatch/device.h"

struct weights {
    pthread_mutex_t lock;
    void *tree;
};

/* The host table's `weight`. The scope holds what it is given until weights_release. */
shunt_status weights_get(const shunt_scope *scope, const shunt_weight_request *given,
                         shunt_buffer *buffer);
void weights_release(shunt_scope *scope);

/* The bytes that the weights take at a place, with those used straight from the file. */
uint64_t weights_bytes(struct weights *weights, const struct device *place);

#endif
