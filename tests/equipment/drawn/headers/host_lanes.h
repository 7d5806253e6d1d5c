// Operations across lanes, on the CPU. The whole workgroup reaches each of them together.
static bool is_disabled[GROUP_SIZE];

// Disabled lanes take part too, but show nothing and keep their result.
#define WHERE(condition, result, operation)                                                                  \
    {                                                                                                        \
        is_disabled[item] = !(condition);                                                                    \
        u32 outcome = operation;                                                                             \
        result = is_disabled[item] ? result : outcome;                                                       \
        is_disabled[item] = false;                                                                           \
    }

struct Wave {
    u32 values[WAVE];
    bool is_enabled[WAVE];
};

INLINE Wave gather(u32 value) {
    static u32 shown[GROUP_SIZE];
    shown[item] = value;
    barrier();
    Wave wave;
    for (u32 lane = 0, first = item - LANE; lane < WAVE; ++lane) {
        wave.values[lane] = shown[first + lane];
        wave.is_enabled[lane] = !is_disabled[first + lane];
    }
    barrier();
    return wave;
}

INLINE u32 read_lane(u32 value, u32 lane) { return gather(value).values[lane]; }
INLINE u32 other_half(u32 value) { return read_lane(value, LANE ^ 32); }

// The lane at a position in this lane's group of `size`.
INLINE u32 within(u32 size, u32 position) { return LANE - LANE % size + position % size; }

INLINE u64 ballot(bool condition) {
    Wave wave = gather(condition);
    u64 mask = 0;
    for (u32 lane = 0; lane < WAVE; ++lane)
        mask |= u64(wave.is_enabled[lane] && wave.values[lane]) << lane;
    return mask;
}

INLINE u32 first_lane(u32 value) {
    u64 enabled = ballot(true);
    return read_lane(value, enabled ? __builtin_ctzll(enabled) : 0);
}

// gfx10 and gfx11 permute each half of a wave of 64 by itself.
constexpr u32 PERMUTED = GENERATION == 10 || GENERATION == 11 ? 32 : WAVE;

INLINE u32 pull(u32 value, u32 lane) { return read_lane(value, within(PERMUTED, lane)); }

INLINE u32 push(u32 value, u32 lane) {
    Wave receivers = gather(within(PERMUTED, lane));
    u32 sender = 0;
    while (receivers.values[sender] != LANE)
        ++sender;
    return read_lane(value, sender);
}

INLINE u32 in_quad(u32 selectors) { return within(4, selectors >> 2 * (LANE % 4)); }
INLINE u32 DPP8(u32 value, u32 selectors) { return read_lane(value, within(8, selectors >> 3 * (LANE % 8))); }

INLINE u32 SWIZZLE(u32 value, u32 pattern) {
    u32 kept = pattern & 31, set = pattern >> 5 & 31, flipped = pattern >> 10 & 31;
    if (pattern >= 0xc000) // A rotation by `set`, to the right if the next bit says so.
        return read_lane(value, within(32, flipped & 1 ? LANE - set : LANE + set));
    return read_lane(value, pattern >= 0x8000 ? in_quad(pattern) : within(32, (LANE & kept | set) ^ flipped));
}

INLINE u32 in_row(u32 low, u32 high) { return within(16, ((u64)high << 32 | low) >> 4 * (LANE % 16)); }
#define PERMLANE16(old, value, low, high, ...) read_lane(value, in_row(low, high))
#define PERMLANEX16(old, value, low, high, ...) read_lane(value, in_row(low, high) ^ 16)

// The lane that this one reads. One outside the wave stands for none.
INLINE u32 dpp_origin(u32 control) {
    u32 count = control & 15, position = LANE % 16;
    switch (control < 0x100 ? 0 : control >> 4 == 0x13 || control >> 4 == 0x14 ? control : control - count) {
    case 0x100: return position + count < 16 ? LANE + count : WAVE; // row_shl
    case 0x110: return position >= count ? LANE - count : WAVE;     // row_shr
    case 0x120: return within(16, LANE - count);                    // row_ror
    case 0x130: return LANE + 1;                                    // wave_shl
    case 0x134: return within(WAVE, LANE + 1);                      // wave_rol
    case 0x138: return LANE - 1;                                    // wave_shr
    case 0x13c: return within(WAVE, LANE - 1);                      // wave_ror
    case 0x140: return within(16, ~LANE);                           // row_mirror
    case 0x141: return within(8, ~LANE);                            // row_half_mirror
    case 0x150: return within(16, count);                           // row_share
    case 0x160: return LANE ^ count;                                // row_xmask
    default: return in_quad(control);
    }
}

INLINE u32 DPP(u32 old, u32 value, u32 control, u32 rows, u32 banks, bool zero_fills) {
    Wave wave = gather(value);
    u32 origin = dpp_origin(control);
    if (!(rows >> LANE / 16 & banks >> LANE % 16 / 4 & 1))
        return old;
    return origin < WAVE && wave.is_enabled[origin] ? wave.values[origin] : zero_fills ? 0 : old;
}
