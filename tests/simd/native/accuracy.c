/* exp and log1p against long double, and conversions against the definition of each format. */
#include "check.h"

enum { SAMPLES = 1 << 16 };
static real inputs[SAMPLES], outputs[SAMPLES], zeros[SAMPLES];

static void apply_exp(const ck_simd *math, int64_t count) {
    real sum;
    math->row_exp_sum(tile_of(inputs, 1, count), zeros, tile_of(outputs, 1, count), (ck_strided){0}, &sum);
}

/* Relative, in units of epsilon. NaN counts as infinitely wrong. */
static double worst_error(long double (*exact)(long double)) {
    double worst = 0;
    for (int64_t i = 0; i < SAMPLES; i++) {
        const long double ratio = outputs[i] / exact(inputs[i]);
        worst = fmax(worst, isnan(ratio) ? INFINITY : fabsl(ratio - 1) / EPSILON);
    }
    printf("(worst %.2f eps) ", worst);
    return worst;
}

void exp_accuracy(const ck_simd *math) {
    const double lowest = log(SMALLEST_NORMAL);
    const double exact[][2] = {{0, 1}, {-0.0, 1}, {NAN, NAN}, {-INFINITY, 0},
                               {-FLT_MAX, 0}, {lowest - 0.37, 0}, {-FLT_MIN, 1}};
    for (int i = 0; i < COUNT(exact); i++) inputs[i] = exact[i][0];
    apply_exp(math, COUNT(exact));
    for (int i = 0; i < COUNT(exact); i++)
        CHECK(same(outputs[i], exact[i][1]), "x = %a", exact[i][0]);

    /* Squaring puts more samples near 0, where the largest terms of a softmax are. */
    for (int i = 0; i < SAMPLES; i++) inputs[i] = lowest * pow((double)i / SAMPLES, 2);
    apply_exp(math, SAMPLES);
    CHECK(worst_error(expl) <= 4, "exp");
}

void log1p_accuracy(const ck_simd *math) {
    inputs[0] = 0, inputs[1] = NAN;
    math->add_log1p(zeros, inputs, 2, outputs);
    CHECK(outputs[0] == 0 && isnan(outputs[1]), "0 and NaN");

    for (int i = 0; i < SAMPLES; i++) inputs[i] = exp2(100.0 * i / SAMPLES - 60);
    math->add_log1p(zeros, inputs, SAMPLES, outputs);
    CHECK(worst_error(log1pl) <= 2, "log1p");
}

/* The number that 15 bits stand for, if the largest exponent were an ordinary one. */
static double decode(int bits, int mantissa_bits) {
    const int exponent = bits >> mantissa_bits, bias = (1 << (14 - mantissa_bits)) - 1;
    const int mantissa = bits % (1 << mantissa_bits) + (exponent ? 1 << mantissa_bits : 0);
    return ldexp(mantissa, (exponent ? exponent : 1) - bias - mantissa_bits);
}

static void check_half(const ck_simd *math, ck_format format, int mantissa_bits) {
    static uint16_t halves[1 << 16];
    const int infinity = 0x7fff >> mantissa_bits << mantissa_bits;
    for (int bits = 0; bits < 1 << 16; bits++) halves[bits] = bits;
    math->widen((char *)halves, format, 1 << 16, outputs);

    for (int bits = 0; bits < 1 << 16; bits++) {
        const int size = bits & 0x7fff;
        const double sign = bits == size ? 1 : -1, value = decode(size, mantissa_bits);
        const double widened = sign * (size < infinity ? value : size == infinity ? INFINITY : NAN);
        CHECK(same(outputs[bits], widened), "format %d, bits %#x", format, bits);

        /* The value itself, then the tie with the next one and the floats beside that tie. */
        const float tie = size < infinity ? sign * (value + decode(size + 1, mantissa_bits)) / 2 : 0;
        const float tried[] = {widened, nextafterf(tie, 0), tie, nextafterf(tie, sign * INFINITY)};
        const uint16_t nearest[] = {bits, bits, bits + bits % 2, bits + 1};
        uint16_t got[COUNT(tried)];
        for (int i = 0; i < COUNT(tried); i++) inputs[i] = tried[i];
        math->narrow(inputs, COUNT(tried), format, (char *)got, 0);
        if (size > infinity) CHECK((got[0] & 0x7fff) > infinity, "format %d, NaN %#x", format, bits);
        else
            for (int i = 0; i < (size < infinity ? COUNT(tried) : 1); i++)
                CHECK(got[i] == nearest[i], "format %d, %a gave %#x", format, tried[i], got[i]);
    }
}

void half_conversions(const ck_simd *math) {
    check_half(math, CK_F16, 10);
    check_half(math, CK_BF16, 7);
}
