/* The matmul and conv steps whose operands are quantised. A step's node tells them apart.
 *
 * An integer step has operands a and b (or x and weight) of i8 or u8, and two more: a's zero point,
 * of rank 0, and b's, with one for each of the chain's columns. Its result is i32.
 *
 * A blocked step is a quantised matmul. Its operands after a are constants, which a backend takes
 * through kit_blocks_pack alone. */
#ifndef SHUNT_KIT_QUANTISED_H
#define SHUNT_KIT_QUANTISED_H

#include "program.h"

enum { KIT_A_ZERO = 2, KIT_B_ZERO = 3 };

/* A column's codes are padded to a multiple of this many, and no block ends within such a run. */
enum { KIT_CODE_RUN = 8 };

bool kit_step_is_integer(const struct kit_step *step);
bool kit_step_is_blocked(const struct kit_step *step);

/* Whether lowering handles a quantised matmul; a no gives the reason. */
shunt_status kit_supports_blocks(const shunt_node *node);

/* A blocked step's weights, in panels of neighbouring columns. Whatever the node has, codes are
 * unsigned. Those past the depth may have any value, and columns past the last have a scale of 0.
 */
struct kit_blocks {
    int64_t depth;
    int64_t bits;  /* 4 or 8 */
    int64_t words; /* of one column */
    int64_t block; /* a multiple of KIT_CODE_RUN */
    int64_t count; /* of one column's blocks */
    bool may_quantise;
    size_t codes;  /* u32 [panels][words][columns], each with its first code in its low bits */
    size_t scales; /* f16 or f32 [panels][count][columns] */
    size_t zeros;  /* likewise, or KIT_NO_BUFFER where each is `middle` */
    int64_t middle;
    shunt_dtype scale_dtype;
    shunt_dtype zero_dtype;
};

/* `panel` is a multiple of 4. With `paired`, a word of 4-bit codes has the even ones in its low
 * half and the odd ones in its high half, so that one mask picks out two neighbours. */
shunt_status kit_blocks_pack(struct kit_program *program, const struct kit_step *step,
                             int64_t panel, bool paired, struct kit_blocks *blocks);

#endif
