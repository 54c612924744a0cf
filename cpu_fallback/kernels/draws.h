// The draws of NumPy's RandomState, from the same Mersenne Twister (Matsumoto and Nishimura, 1998).
// NumPy makes one word at a time. Whole runs of them fit vectors.
//
// A state is the generator's words, and then how many of them have been used.

#pragma once

constexpr int64 TWISTER_WORDS = 624, TWISTER_LAG = 397;

INLINE uint32_t twisted(uint32_t word, uint32_t next, uint32_t lagged) {
    const uint32_t joined = (word & 0x80000000U) | (next & 0x7fffffffU);
    return lagged ^ (joined >> 1U) ^ ((0U - (next & 1U)) & 0x9908b0dfU);
}

INLINE void twist(uint32_t* words) {
    constexpr int64 TURN = TWISTER_WORDS - TWISTER_LAG, LAST = TWISTER_WORDS - 1;
    for (int64 i = 0; i < TURN; ++i) words[i] = twisted(words[i], words[i + 1], words[i + TWISTER_LAG]);
    for (int64 i = TURN; i < LAST; ++i) words[i] = twisted(words[i], words[i + 1], words[i - TURN]);
    words[LAST] = twisted(words[LAST], words[0], words[LAST - TURN]);
}

INLINE uint32_t tempered(uint32_t word) {
    word ^= word >> 11U;
    word ^= (word << 7U) & 0x9d2c5680U;
    word ^= (word << 15U) & 0xefc60000U;
    return word ^ (word >> 18U);
}

INLINE void next_words(uint32_t* __restrict state, uint32_t* __restrict out, int64 n) {
    for (int64 n_done = 0; n_done < n;) {
        if (state[TWISTER_WORDS] == TWISTER_WORDS) {
            twist(state);
            state[TWISTER_WORDS] = 0;
        }
        const int64 first = state[TWISTER_WORDS], run = lesser(n - n_done, TWISTER_WORDS - first);
        for (int64 i = 0; i < run; ++i) out[n_done + i] = tempered(state[first + i]);
        state[TWISTER_WORDS] = static_cast<uint32_t>(first + run);
        n_done += run;
    }
}

// Whole numbers from 0 to `largest`, which is at least 1. A word that comes out larger is passed over.
KERNEL(draw_integers)(uint32_t* state, int64 largest, int32_t* out, int64 n) {
    const auto limit = static_cast<uint32_t>(largest);
    const uint32_t mask = ~0U >> static_cast<uint32_t>(__builtin_clz(limit));
    uint32_t words[TWISTER_WORDS];
    for (int64 n_done = 0; n_done < n;) {
        const int64 run = lesser(n - n_done, TWISTER_WORDS);
        next_words(state, words, run);
        for (int64 i = 0; i < run; ++i) {
            const uint32_t value = words[i] & mask;
            out[n_done] = static_cast<int32_t>(value);
            n_done += value <= limit ? 1 : 0;
        }
    }
    return DONE;
}

// Numbers from 0 up to 1, each with 27 bits of one word and 26 of the next.
KERNEL(draw_fractions)(uint32_t* state, double* out, int64 n) {
    uint32_t words[2 * TWISTER_WORDS];
    for (int64 at = 0; at < n; at += TWISTER_WORDS) {
        const int64 run = lesser(n - at, TWISTER_WORDS);
        next_words(state, words, 2 * run);
        for (int64 i = 0; i < run; ++i) {
            const auto high = static_cast<int32_t>(words[2 * i] >> 5U),
                       low = static_cast<int32_t>(words[2 * i + 1] >> 6U);
            out[at + i] = high * 0x1p-27 + low * 0x1p-53;
        }
    }
    return DONE;
}
