// Precedes every kernel, and holds all that differs between makers. The host defines
// VENDOR_NVIDIA, VENDOR_AMD or neither, GROUP_SIZE, MAX_RESULTS and the variant's parameters.

#define INLINE static inline __attribute__((always_inline))
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#define ROLLED _Pragma("unroll 1")
#if defined(__AMDGCN__)
// With a plain `unroll`, LLVM unrolls in part before inlining reveals the loop count, and the arrays
// then live in memory rather than in registers.
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("unroll")
#endif
// For a long loop that ends by moving its words about. Only NVIDIA's compiler is known to gain.
#if defined(VENDOR_NVIDIA)
#define UNROLLED_TWICE _Pragma("unroll 2")
#else
#define UNROLLED_TWICE ROLLED
#endif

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
THREE_INPUT_LOGIC(xor_and_not, 0xb4)
THREE_INPUT_LOGIC(xnor3, 0x69)

// Prefetches into the L2 cache. The address may be past a buffer's end.
INLINE void expect_read(__global const void *address) { __asm__ volatile("prefetch.global.L2 [%0];" :: "l"(address)); }

INLINE uint swap_bytes(uint x)
{
    uint result;
    __asm__("prmt.b32 %0, %1, 0, 0x0123;" : "=r"(result) : "r"(x));
    return result;
}

// The low word of high:low >> bits, for fewer than 32 bits.
INLINE uint funnel_right(uint high, uint low, uint bits)
{
    uint result;
    __asm__("shf.r.wrap.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(bits));
    return result;
}

INLINE uint rotate_right(uint x, uint bits) { return funnel_right(x, x, bits); }

INLINE uint rotate_left(uint x, uint bits)
{
    uint result;
    __asm__("shf.l.wrap.b32 %0, %1, %1, %2;" : "=r"(result) : "r"(x), "r"(bits));
    return result;
}

// Loads through the read-only cache. No kernel in flight may write the data.
INLINE uint4 load_fixed(__global const uint4 *address)
{
    uint x, y, z, w;
    __asm__("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
            : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "l"(address));
    return (uint4)(x, y, z, w);
}

// Loads data that will not be wanted again, past the first cache.
INLINE uint4 load_once(__global const uint4 *address)
{
    uint x, y, z, w;
    __asm__ volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "l"(address) : "memory");
    return (uint4)(x, y, z, w);
}

// A constant factor, which the kernel also gets as an `argument`. The compiler would turn the literal
// into a shift, and shifts queue with the logic while the multiplier idles.
INLINE uint factor(uint literal, uint argument) { return argument; }

// Atomically sets a bit of the word at `byte`, or nothing if `bit` is 32 or more. PTX's shift gives
// that with no branch. The top byte of an address only tells the groups of a cluster apart, and
// without it the compiler has no need to add the base for each call.
INLINE void set_local_bit(__local uint *words, uint byte, uint bit)
{
    uint mask, base = (uint)(size_t)words & 0xffffff;
    __asm__("shl.b32 %0, 1, %1;" : "=r"(mask) : "r"(bit));
    __asm__ volatile("red.shared.or.b32 [%0], %1;" :: "r"(base + byte), "r"(mask));
}

// A team is a run of work-items whose size is a power of two, up to 32. The whole group must call
// team_barrier and team_share together.
INLINE void team_barrier(void) { __asm__ volatile("bar.warp.sync 0xffffffff;" ::: "memory"); }

// Gives every member of a team the values of member `owner % team`. There are at most `team` of them.
INLINE void team_share(uint *values, uint count, uint owner, uint team, __local uint *board)
{
    UNROLLED for (uint i = 0; i < count; i++)
        __asm__ volatile("shfl.sync.idx.b32 %0, %0, %1, %2, 0xffffffff;"
                         : "+r"(values[i]) : "r"(owner), "r"((32 - team) << 8 | 31));
}

#else

INLINE uint xor3(uint a, uint b, uint c) { return a ^ b ^ c; }
INLINE uint xor_and_not(uint a, uint b, uint c) { return a ^ (b & ~c); }
INLINE uint xnor3(uint a, uint b, uint c) { return ~(a ^ b ^ c); }
INLINE void expect_read(__global const void *address) {}

#if defined(VENDOR_AMD)
#if defined(__AMDGCN__)
// Clang's default headers announce the extension, and leave out its functions.
#define amd_bitalign __builtin_amdgcn_alignbit
#else
#pragma OPENCL EXTENSION cl_amd_media_ops : enable
#endif
INLINE uint choose(uint a, uint b, uint c) { return bitselect(c, b, a); }
INLINE uint rotate_right(uint x, uint bits) { return amd_bitalign(x, x, bits); }
INLINE uint funnel_right(uint high, uint low, uint bits) { return amd_bitalign(high, low, bits); }
#else
INLINE uint choose(uint a, uint b, uint c) { return c ^ (a & (b ^ c)); }
INLINE uint rotate_right(uint x, uint bits) { return rotate(x, 32 - bits); }
INLINE uint funnel_right(uint high, uint low, uint bits) { return upsample(high, low) >> bits; }
#endif

INLINE uint rotate_left(uint x, uint bits) { return rotate(x, bits); }
INLINE uint majority(uint a, uint b, uint c) { return choose(a ^ b, c, b); }
INLINE uint swap_bytes(uint x) { return choose(0xff00ff00u, rotate_right(x, 8), rotate_right(x, 24)); }
INLINE uint4 load_fixed(__global const uint4 *address) { return *address; }
INLINE uint4 load_once(__global const uint4 *address) { return *address; }
INLINE uint factor(uint literal, uint argument) { return literal; }
INLINE void team_barrier(void) { barrier(CLK_LOCAL_MEM_FENCE); }

INLINE void set_local_bit(__local uint *words, uint byte, uint bit)
{
    if (bit < 32)
        atomic_or(words + byte / 4, 1u << bit);
}

#if defined(VENDOR_AMD) && defined(__AMDGCN__)

// A team lies within a wavefront, whose lanes can read each other's registers.
INLINE void team_share(uint *values, uint count, uint owner, uint team, __local uint *board)
{
    uint lane = get_local_id(0) / team * team + owner % team;
    UNROLLED for (uint i = 0; i < count; i++)
        values[i] = __builtin_amdgcn_ds_bpermute(4 * lane, values[i]);
}

#else

// `board` has a word for each work-item.
INLINE void team_share(uint *values, uint count, uint owner, uint team, __local uint *board)
{
    uint member = get_local_id(0) % team, leader = get_local_id(0) - member;
    if (member == owner % team)
        UNROLLED for (uint i = 0; i < count; i++)
            board[leader + i] = values[i];
    team_barrier();
    UNROLLED for (uint i = 0; i < count; i++)
        values[i] = board[leader + i];
    team_barrier();
}

#endif

#endif

INLINE ulong rotate_left_64(ulong x, uint bits)
{
#if defined(VENDOR_NVIDIA) || defined(VENDOR_AMD)
    uint right = -bits % 64;
    uint2 halves = right < 32 ? as_uint2(x) : as_uint2(x).yx;
    return as_ulong((uint2)(funnel_right(halves.y, halves.x, right % 32),
                            funnel_right(halves.x, halves.y, right % 32)));
#else
    return rotate(x, (ulong)bits);
#endif
}

// Loads data that will be gone from the first cache before it is wanted again, and so takes no line there.
INLINE uint4 load_streaming(__global const uint4 *address)
{
#if defined(VENDOR_NVIDIA) && STREAMING_LOADS
    uint x, y, z, w;
    __asm__ volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "l"(address) : "memory");
    return (uint4)(x, y, z, w);
#else
    return *address;
#endif
}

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

// Rotates by 16 bits on NVIDIA's multiplier: a dot product moves the high half down, and adds the low
// half moved up. That is two instructions, so it pays only while the other pipe is the busier.
INLINE uint swap_halves_by_multiply(uint x, uint one)
{
#if defined(VENDOR_NVIDIA) && SWAPS_BY_MULTIPLY
    uint result;
    __asm__("dp2a.lo.u32.u32 %0, %1, %2, %3;" : "=r"(result) : "r"(x), "r"(one << 8), "r"(x * (one << 16)));
    return result;
#else
    return rotate_right(x, 16);
#endif
}

// Steps of multi-word arithmetic. Each takes a carry in if `goes_on`, and leaves a carry out. NVIDIA
// keeps the carry in a flag, so nothing else that carries may come between the steps of one chain.
#if defined(VENDOR_NVIDIA)

#define CARRYING(name, first, later)                                                           \
    INLINE uint name(uint a, uint b, bool goes_on, uint *carry)                                \
    {                                                                                          \
        uint result;                                                                           \
        if (goes_on)                                                                           \
            __asm__ volatile(later ".cc.u32 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));     \
        else                                                                                   \
            __asm__ volatile(first ".cc.u32 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));     \
        return result;                                                                         \
    }
CARRYING(add_carrying, "add", "addc")
CARRYING(subtract_borrowing, "sub", "subc")

// Adds a * b to the two words at `sum`. The pair becomes one instruction.
INLINE void add_product(uint *sum, uint a, uint b, bool goes_on, uint *carry)
{
    if (goes_on)
        __asm__ volatile("madc.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
                         : "+r"(sum[0]), "+r"(sum[1]) : "r"(a), "r"(b));
    else
        __asm__ volatile("mad.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
                         : "+r"(sum[0]), "+r"(sum[1]) : "r"(a), "r"(b));
}

#else

INLINE uint add_carrying(uint a, uint b, bool goes_on, uint *carry)
{
    ulong sum = (ulong)a + b + (goes_on ? *carry : 0);
    *carry = sum >> 32;
    return sum;
}

INLINE uint subtract_borrowing(uint a, uint b, bool goes_on, uint *carry)
{
    ulong difference = (ulong)a - b - (goes_on ? *carry : 0);
    *carry = difference >> 63;
    return difference;
}

INLINE void add_product(uint *sum, uint a, uint b, bool goes_on, uint *carry)
{
    ulong product = (ulong)a * b + sum[0] + (goes_on ? *carry : 0);
    sum[0] = product;
    sum[1] = add_carrying(sum[1], product >> 32, false, carry);
}

#endif

// Records a result by its offset in the launch. results[0] keeps counting past MAX_RESULTS, so that
// the host sees the overflow and searches again in smaller launches.
INLINE void report(volatile __global uint *results, uint offset)
{
    uint slot = atomic_inc(results);
    if (slot < MAX_RESULTS)
        results[1 + slot] = offset;
}
