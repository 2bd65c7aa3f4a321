/* Reading an image between its pixels, at places that are data. */
#ifndef ONNX_IMAGE_H
#define ONNX_IMAGE_H

#include "families.h"

/* A pixel per row, so that one index fetches all its channels. */
struct image {
    value rows;        /* [batch * pixels, channels] */
    struct list sizes; /* of the spatial axes */
};

/* The pixels along one axis that a sample reads. */
struct taps {
    size_t count;
    struct tap {
        value place;  /* a whole number, as a float; it is clamped to the image */
        value weight; /* NULL for 1 */
        value inside; /* NULL, or false where the tap reads zero */
    } at[4];
};

/* From x[batch, channels, ...]. */
struct image image_of(struct onnx *onnx, value x);
/* A dim as a scalar of the dtype of `like`. */
value dim_like(struct onnx *onnx, shunt_dim dim, value like);
struct taps linear_taps(struct onnx *onnx, value places);

/* Combines the weighted taps of every axis by `op`. `items` says which of the batch is read. It
 * broadcasts with the taps, and the result has a further, last axis for the channels. */
value read_image(struct onnx *onnx, const struct image *image, value items, const struct taps *taps,
                 shunt_op op);

#endif
