// The lists of candidates between the steps. Each stage has two: for numbers that fit NARROW_LIMBS,
// and for longer ones. Stage s holds the candidates whose first s members have passed.

#define NARROW_LIMBS 10
#define WIDE_LIMBS 11
#define SECOND_KIND 1
#define BI_TWIN 2

// `Candidate` in plan.rs has the same layout. Its origin is hash * multiplier * 2^shift.
typedef struct {
    ulong multiplier;
    uint shift, kind;
} Candidate;

INLINE uint member_shift(Candidate candidate, uint member)
{
    return candidate.shift + (candidate.kind == BI_TWIN ? member / 2 : member);
}

INLINE bool is_above_origin(Candidate candidate, uint member)
{
    return candidate.kind == BI_TWIN ? member % 2 : candidate.kind == SECOND_KIND;
}

// Appends to a stage's narrow or wide list. Each holds `room`, but its count keeps growing past that.
INLINE void append(Candidate candidate, uint stage, uint room, __global Candidate *lists,
                   volatile __global uint *counts)
{
    uint bits = 256 + 64 - clz(candidate.multiplier) + member_shift(candidate, stage);
    uint is_wide = bits > 32 * NARROW_LIMBS;
    uint place = atomic_inc(counts + 2 * stage + is_wide);
    if (place < room)
        lists[is_wide * room + place] = candidate;
}
