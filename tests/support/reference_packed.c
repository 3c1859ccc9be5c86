#include "reference_packed.h"

#include <string.h>

static real half_at(const uint8_t *bytes) {
    return load(OKL_F16, bytes).re;
}

static void unpack_q4_0(const uint8_t *block, real *weights) {
    for (int i = 0; i < 16; i++) {
        const int low = block[2 + i] % 16, high = block[2 + i] / 16;
        weights[i] = half_at(block) * (low - 8);
        weights[i + 16] = half_at(block) * (high - 8);
    }
}

static void unpack_q8_0(const uint8_t *block, real *weights) {
    for (int i = 0; i < 32; i++) weights[i] = half_at(block) * (int8_t)block[2 + i];
}

static void unpack_q4_k(const uint8_t *block, real *weights) {
    const uint8_t *const s = block + 4;
    for (int j = 0; j < 8; j++) {
        const int step = j < 4 ? s[j] % 64 : s[j + 4] % 16 + s[j - 4] / 64 * 16;
        const int offset = j < 4 ? s[j + 4] % 64 : s[j + 4] / 16 + s[j] / 64 * 16;
        for (int i = 0; i < 32; i++) {
            const int both = block[16 + 32 * (j / 2) + i], q = j % 2 ? both / 16 : both % 16;
            *weights++ = half_at(block) * step * q - half_at(block + 2) * offset;
        }
    }
}

static void unpack_q6_k(const uint8_t *block, real *weights) {
    for (int i = 0; i < 256; i++) {
        const int h = i / 128, g = i / 32 % 4, l = i % 32, step = i / 16;
        const int both = block[64 * h + 32 * (g % 2) + l], tops = block[128 + 32 * h + l];
        const int q = (g < 2 ? both % 16 : both / 16) + (tops >> 2 * g) % 4 * 16;
        weights[i] = half_at(block + 208) * (int8_t)block[192 + step] * (q - 32);
    }
}

static void unpack_mxfp4(const uint8_t *block, real *weights) {
    static const real values[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6};
    for (int i = 0; i < 16; i++) {
        weights[i] = ldexpl(values[block[1 + i] % 16], block[0] - 127);
        weights[i + 16] = ldexpl(values[block[1 + i] / 16], block[0] - 127);
    }
}

/* The first of those that are farthest from 0. */
static float extreme_of(const float *weights) {
    float found = weights[0];
    for (int i = 1; i < 32; i++) found = fabsf(weights[i]) > fabsf(found) ? weights[i] : found;
    return found;
}

/* Returns what the weights are multiplied by. */
static float put_scale(uint8_t *block, float scale) {
    store(OKL_F16, block, (number){scale, 0});
    return scale != 0 ? 1 / scale : 0;
}

static void pack_q4_0(const float *weights, uint8_t *block) {
    const float inverse = put_scale(block, extreme_of(weights) / -8);
    memset(block + 2, 0, 16);
    for (int i = 0; i < 32; i++)
        block[2 + i % 16] |= (int)fminf(weights[i] * inverse + 8.5F, 15) << i / 16 * 4;
}

static void pack_q8_0(const float *weights, uint8_t *block) {
    const float inverse = put_scale(block, fabsf(extreme_of(weights)) / 127);
    for (int i = 0; i < 32; i++) block[2 + i] = (uint8_t)lroundf(weights[i] * inverse);
}

const block_format *format_in(const char *op) {
    static const block_format formats[] = {
        {"q4_0", 32, 18, 0, 1, unpack_q4_0, pack_q4_0},
        {"q8_0", 32, 34, 0, 1, unpack_q8_0, pack_q8_0},
        {"q4_k", 256, 144, 0, 2, unpack_q4_k, NULL},
        {"q6_k", 256, 210, 208, 1, unpack_q6_k, NULL},
        {"mxfp4", 32, 17, 0, 0, unpack_mxfp4, NULL},
    };
    const block_format *format = formats;
    while (!strstr(op, format->name)) format++;
    return format;
}
