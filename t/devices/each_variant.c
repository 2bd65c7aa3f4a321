/* Linked into a copy of a plugin in place of the kit's choice of variants, to take them in turn. */
#include "devices/tiles.h"
#include "kit/kernel.h"

size_t next_variant(const struct kit_program *program, const struct kit_step *step,
                    const struct kit_dialect *dialect, bool to_time,
                    int *variants) __asm__("__wrap_kit_variants_choose");

size_t next_variant(const struct kit_program *program, const struct kit_step *step,
                    const struct kit_dialect *dialect, bool to_time, int *variants)
{
    static int turn;

    (void)to_time;
    variants[0] = 0;
    if (step->kind == KIT_MATMUL || step->kind == KIT_CONV)
        do
            variants[0] = turn++ % (2 * TILE_COPIES);
        while (!kit_variant_fits(program, step, dialect, variants[0]));
    return 1;
}
