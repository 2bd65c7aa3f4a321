/* Winograd's input and output transforms, at the points 0, +-NEAR, +-FAR and infinity for tiles of
 * four, and 0, 1, -1 and infinity for tiles of two. Channels are a whole number of vectors. */
#include "isa.h"

#define MOST_POINTS 6
#define NEAR CPU_WINOGRAD_NEAR
#define FAR CPU_WINOGRAD_FAR

INLINE void spread(floats *to, const floats *x, int edge)
{
    if (edge == 2) {
        to[0] = x[0] - x[2];
        to[1] = x[1] + x[2];
        to[2] = x[2] - x[1];
        to[3] = x[1] - x[3];
        return;
    }
    const floats even_near = multiply_add(x[2], splat(-FAR * FAR), x[4]);
    const floats odd_near = multiply_add(x[1], splat(-FAR * FAR), x[3]);
    const floats even_far = multiply_add(x[2], splat(-NEAR * NEAR), x[4]);
    const floats odd_far = multiply_add(x[1], splat(-NEAR * NEAR), x[3]);
    const floats first = multiply_add(x[0], splat(-NEAR * NEAR), x[2]);
    const floats last = multiply_add(x[3], splat(-NEAR * NEAR), x[5]);

    to[0] = multiply_add(first, splat(-FAR * FAR), even_far);
    to[1] = multiply_add(odd_near, splat(NEAR), even_near);
    to[2] = multiply_add(odd_near, splat(-NEAR), even_near);
    to[3] = multiply_add(odd_far, splat(FAR), even_far);
    to[4] = multiply_add(odd_far, splat(-FAR), even_far);
    to[5] = multiply_add(odd_far, splat(-FAR * FAR), last);
}

INLINE void collect(floats *to, const floats *x, int edge)
{
    const floats even_near = x[1] + x[2];
    const floats odd_near = x[1] - x[2];

    if (edge == 2) {
        to[0] = x[0] + even_near;
        to[1] = odd_near - x[3];
        return;
    }
    const floats even_far = x[3] + x[4];
    const floats odd_far = x[3] - x[4];

    to[0] = x[0] + even_near + even_far;
    to[1] = multiply_add(odd_far, splat(FAR), odd_near * splat(NEAR));
    to[2] = multiply_add(even_far, splat(FAR * FAR), even_near * splat(NEAR * NEAR));
    to[3] = multiply_add(odd_far, splat(FAR * FAR * FAR),
                         multiply_add(odd_near, splat(NEAR * NEAR * NEAR), x[5]));
}

INLINE void transform_input(const struct cpu_span *span, const struct cpu_planes *planes, int edge)
{
    const struct cpu_slide slide = *span->slide;
    const int points = edge + 2;
    const int64_t top = span->y - slide.before[0];
    const int64_t left = span->x - slide.before[1];
    const int64_t pitch = planes->pitch;

    for (int64_t channel = 0; channel < span->channels; channel += LANES) {
        floats rows[MOST_POINTS][MOST_POINTS];
        floats line[MOST_POINTS];
        floats result[MOST_POINTS];

        for (int y = 0; y < points; y++) {
            const uint64_t width =
                (uint64_t)(top + y) < (uint64_t)slide.extent[0] ? slide.extent[1] : 0;
            const int64_t offset = (top + y) * slide.pitch[0] + left * slide.pitch[1] + channel;

            UNROLL
            for (int x = 0; x < points; x++)
                line[x] = (uint64_t)(left + x) < width
                              ? load(span->image + (offset + x * slide.pitch[1]))
                              : splat(0);
            spread(rows[y], line, edge);
        }
        for (int x = 0; x < points; x++) {
            UNROLL
            for (int y = 0; y < points; y++)
                line[y] = rows[y][x];
            spread(result, line, edge);
            UNROLL
            for (int y = 0; y < points; y++)
                store(planes->first + (y * points + x) * pitch + channel, result[y]);
        }
    }
}

void ISA(winograd_input)(const struct cpu_span *span, const struct cpu_planes *planes)
{
    if (planes->edge == 2)
        transform_input(span, planes, 2);
    else
        transform_input(span, planes, 4);
}

INLINE void transform_output(const struct cpu_planes *planes, int64_t channels, int64_t height,
                             int64_t width, int64_t row_pixels, const struct cpu_finish *to,
                             int edge)
{
    const struct cpu_finish finish = *to;
    const int points = edge + 2;

    for (int64_t channel = 0; channel < channels; channel += LANES) {
        floats columns[MOST_POINTS][MOST_POINTS];
        floats line[MOST_POINTS];
        floats result[MOST_POINTS];

        for (int x = 0; x < points; x++) {
            UNROLL
            for (int y = 0; y < points; y++)
                line[y] = load(planes->first + (y * points + x) * planes->pitch + channel);
            collect(columns[x], line, edge);
        }
        for (int64_t y = 0; y < height; y++) {
            UNROLL
            for (int x = 0; x < points; x++)
                line[x] = columns[x][y];
            collect(result, line, edge);
            UNROLL
            for (int x = 0; x < edge; x++)
                if (x < width)
                    finish_vector(&finish, result[x], y * row_pixels + x, channel, LANES);
        }
    }
}

void ISA(winograd_output)(const struct cpu_planes *planes, int64_t channels, int64_t height,
                          int64_t width, int64_t row_pixels, const struct cpu_finish *finish)
{
    if (planes->edge == 2)
        transform_output(planes, channels, height, width, row_pixels, finish, 2);
    else
        transform_output(planes, channels, height, width, row_pixels, finish, 4);
}
