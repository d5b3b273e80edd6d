// Precedes every kernel, and holds all that differs between makers. The host defines
// VENDOR_NVIDIA, VENDOR_AMD or neither, GROUP_SIZE, MOST_RESULTS and the variant's knobs.

#define INLINE static inline __attribute__((always_inline))
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

#if defined(VENDOR_NVIDIA)

// Written as PTX because the compiler otherwise regroups these, and then needs more instructions.
#define THREE_INPUT_LOGIC(name, truth_table)                                                   \
    INLINE uint name(uint a, uint b, uint c)                                                   \
    {                                                                                          \
        uint result;                                                                           \
        __asm__("lop3.b32 %0, %1, %2, %3, " #truth_table ";"                                   \
                : "=r"(result) : "r"(a), "r"(b), "r"(c));                                      \
        return result;                                                                         \
    }
THREE_INPUT_LOGIC(xor3, 0x96)
THREE_INPUT_LOGIC(choose, 0xca)
THREE_INPUT_LOGIC(majority, 0xe8)

INLINE uint rotate_right(uint x, uint bits)
{
    uint result;
    __asm__("shf.r.wrap.b32 %0, %1, %1, %2;" : "=r"(result) : "r"(x), "r"(bits));
    return result;
}

INLINE uint swap_bytes(uint x)
{
    uint result;
    __asm__("prmt.b32 %0, %1, 0, 0x0123;" : "=r"(result) : "r"(x));
    return result;
}

#else

INLINE uint xor3(uint a, uint b, uint c) { return a ^ b ^ c; }

#if defined(VENDOR_AMD)
#pragma OPENCL EXTENSION cl_amd_media_ops : enable
INLINE uint choose(uint a, uint b, uint c) { return bitselect(c, b, a); }
INLINE uint rotate_right(uint x, uint bits) { return amd_bitalign(x, x, bits); }
#else
INLINE uint choose(uint a, uint b, uint c) { return c ^ (a & (b ^ c)); }
INLINE uint rotate_right(uint x, uint bits) { return rotate(x, 32 - bits); }
#endif

INLINE uint majority(uint a, uint b, uint c) { return choose(a ^ b, c, b); }
INLINE uint swap_bytes(uint x) { return choose(0xff00ff00u, rotate_right(x, 8), rotate_right(x, 24)); }

#endif

// a + b. On NVIDIA, rotates, logic and three-input adds queue for one pipe while the multiplier
// idles, so this can be a * one + b instead. `one` is a kernel argument: a literal would be folded.
INLINE uint add(uint a, uint b, uint one)
{
#if defined(VENDOR_NVIDIA) && ADD_BY_MULTIPLY
    uint result;
    __asm__("mad.lo.u32 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(one), "r"(b));
    return result;
#else
    return a + b;
#endif
}

// Notes a find by its offset in the launch. results[0] counts on past the room, so that the host
// sees an overflow and searches again in smaller launches.
INLINE void report(volatile __global uint *results, uint offset)
{
    uint slot = atomic_inc(results);
    if (slot < MOST_RESULTS)
        results[1 + slot] = offset;
}
