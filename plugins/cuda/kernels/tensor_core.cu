/* Asynchronous copies and warp-wide matrix instructions, for compute capability 8.0 and up.
 * OPERAND is "f16", "bf16" or "tf32", TYPE its dtype and ELEMENT_BYTES its size. */

extern __shared__ __align__(1024) unsigned char shared_memory[];

KIT_FUNCTION unsigned shared_base()
{
    return (unsigned)__cvta_generic_to_shared(shared_memory);
}

/* Copies 16 bytes, or writes zeros without reading. */
KIT_FUNCTION void copy_async(unsigned to, const void *from, bool present)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                 "r"(present ? 16 : 0)
                 : "memory");
}

KIT_FUNCTION void copy_commit()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

template <int pending>
KIT_FUNCTION void copy_wait()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

KIT_FUNCTION void prefetch_bytes(const void *from, int bytes)
{
#if __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
#endif
}

/* Four 8 x 16-byte blocks; each lane gives the address of one row. */
KIT_FUNCTION void load_blocks(unsigned (&blocks)[4], unsigned row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])
                 : "r"(row)
                 : "memory");
}

KIT_FUNCTION void load_blocks_transposed(unsigned (&blocks)[4], unsigned row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])
                 : "r"(row)
                 : "memory");
}

#if ELEMENT_BYTES == 2
#define MMA_SHAPE "m16n8k16"
#else
#define MMA_SHAPE "m16n8k8"
#endif

/* Adds a 16 x 8 product, 32 bytes deep. A lane holds columns 2 * (lane % 4) and the next, of row
 * lane / 4 in sums[0] and sums[1], and of the row 8 below in sums[2] and sums[3]. */
KIT_FUNCTION void multiply_blocks(float *sums, const unsigned (&a)[4], unsigned b0, unsigned b1)
{
    asm("mma.sync.aligned." MMA_SHAPE ".row.col.f32." OPERAND "." OPERAND ".f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
