// Defines kernel `name`: it reports each of `count` nonces, from `first` on, for which
// top_word(&head, nonce, one) is at most `threshold`. The host checks the rest of the hash.
#define SCAN_KERNEL(name, Head, top_word)                                                      \
    KERNEL void name(Head head, uint first, uint count, uint threshold, uint one,              \
                     __global uint *results)                                                   \
    {                                                                                          \
        uint offset = get_global_id(0) * NONCES_PER_ITEM;                                      \
        ROLLED for (uint step = 0; step < NONCES_PER_ITEM; step++, offset++)                   \
            if (top_word(&head, first + offset, one) <= threshold && offset < count)           \
                report(results, offset);                                                       \
    }
