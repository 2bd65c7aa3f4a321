/* Linked into a copy of the cuda plugin in place of its choice of tile, to take the tiles in turn.
 */
#include <stdlib.h>

#include "devices/tiles.h"
#include "plugins/cuda/gemm.h"

size_t next_tile(const struct cuda_program *program, const struct cuda_gemm *gemm,
                 struct cuda_tile *tiles) __asm__("__wrap_gemm_choose_tiles");

size_t next_tile(const struct cuda_program *program, const struct cuda_gemm *gemm,
                 struct cuda_tile *tiles)
{
    static size_t turn;
    size_t count;
    const struct cuda_tile *table = gemm_all_tiles(program, &count);

    if (count > TILE_COPIES)
        abort();
    do
        tiles[0] = table[turn++ % count];
    while (!gemm_tile_is_possible(gemm, tiles));
    return 1;
}
