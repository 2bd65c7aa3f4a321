/* Hopper's barriers, copy engine, clusters and warpgroup matrix instructions. */

struct __align__(64) tensor_map
{
    unsigned char opaque[128];
};

/* True in one lane. The compiler knows that, and so issues its copies without a loop over lanes. */
KIT_FUNCTION bool elect_lane()
{
    int elected;

    asm volatile("{ .reg .pred one; elect.sync _|one, 0xffffffff; selp.b32 %0, 1, 0, one; }"
                 : "=r"(elected));
    return elected;
}

KIT_FUNCTION void barrier_init(unsigned barrier, int arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals)
                 : "memory");
}

KIT_FUNCTION void barrier_arrive(unsigned barrier)
{
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/* Arrives, and holds the phase open until copies of that many bytes have landed. */
KIT_FUNCTION void barrier_expect(unsigned barrier, int bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

KIT_FUNCTION void barrier_wait(unsigned barrier, unsigned parity)
{
    asm volatile("{ .reg .pred done;\n"
                 "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
                 "@!done bra again; }" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
}

KIT_FUNCTION void copy_bytes(unsigned to, const void *from, int bytes, unsigned barrier)
{
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1], %2, [%3];" ::"r"(to),
                 "l"(from), "r"(bytes), "r"(barrier)
                 : "memory");
}

KIT_FUNCTION void copy_box(unsigned to, const tensor_map *map, int depth, int row, int batch,
                           unsigned barrier)
{
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(to),
                 "l"(map), "r"(depth), "r"(row), "r"(batch), "r"(barrier)
                 : "memory");
}

/* One tap of a run of windows, starting with the window whose corner is (x, y). */
KIT_FUNCTION void copy_tap(unsigned to, const tensor_map *map, int channel, int x, int y, int image,
                           unsigned short tap_x, unsigned short tap_y, unsigned barrier)
{
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};" ::"r"(to),
        "l"(map), "r"(channel), "r"(x), "r"(y), "r"(image), "r"(barrier), "h"(tap_x), "h"(tap_y)
        : "memory");
}

KIT_FUNCTION void cluster_arrive_relaxed()
{
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

KIT_FUNCTION void cluster_wait()
{
    asm volatile("barrier.cluster.wait;" ::: "memory");
}

/* The same place in the shared memory of another block of the cluster. */
KIT_FUNCTION unsigned in_block(unsigned address, int rank)
{
    unsigned mapped;

    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
    return mapped;
}

/* Stores four floats in another block, and counts their bytes on a barrier there. */
KIT_FUNCTION void send_floats(unsigned to, const float *values, unsigned barrier)
{
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
                 "[%0], {%1, %2, %3, %4}, [%5];" ::"r"(to),
                 "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]), "r"(barrier)
                 : "memory");
}

/* Describes 128-byte swizzled lines, in groups of 8 that are 1024 bytes apart. */
KIT_FUNCTION unsigned long long describe_lines(unsigned address)
{
    return (address & 0x3ffff) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
}

KIT_FUNCTION void products_begin()
{
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

KIT_FUNCTION void products_commit()
{
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int pending>
KIT_FUNCTION void products_wait()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

/* Keeps the compiler from moving a use of the sums across the wait that completes them. */
template <int count>
KIT_FUNCTION void pin_sums(float (&sums)[count])
{
#pragma unroll
    for (int i = 0; i < count; i++)
        asm volatile("" : "+f"(sums[i])::"memory");
}
