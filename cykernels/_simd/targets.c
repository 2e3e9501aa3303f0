/* Which compiled targets this CPU can run. Built without any target's flags. */
#include "api.h"

#if defined(__x86_64__)
#include <cpuid.h>

/* Older compilers cannot ask __builtin_cpu_supports for it. */
static int has_f16c(void) {
    unsigned a, b, c, d;
    return __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}

/* Family 6, model 0x55, which Cascade Lake and Cooper Lake share. */
static int is_skylake_server(void) {
    unsigned a, b, c, d;
    return __builtin_cpu_is("intel") && __get_cpuid(1, &a, &b, &c, &d) && (a & 0xf0ff0) == 0x50650;
}
#endif

enum { DEFAULT, AMD, SKYLAKE };

const ck_tuning ck_tunings[CK_N_TUNINGS] = {
    [DEFAULT] = {"default", .stream_traffic = 14 << 20, .read_weight = 1},
    [AMD] = {"amd", .prefetch_to_l2 = 1, .stream_traffic = 60 << 20, .read_weight = 3},
    [SKYLAKE] = {"skylake", .avoid_streaming = 1, .stream_traffic = 14 << 20, .read_weight = 1},
};
ck_tuning ck_active_tuning;

#define OFFER(name)                                                                     \
    do {                                                                                \
        extern const ck_copies ck_copies_##name;                                        \
        extern const ck_arithmetic32 ck_arithmetic32_##name;                            \
        extern const ck_arithmetic64 ck_arithmetic64_##name;                            \
        extern const ck_head32 ck_head32_##name;                                        \
        extern const ck_head64 ck_head64_##name;                                        \
        found[count++] = (ck_target){#name, &ck_copies_##name, &ck_arithmetic32_##name, \
                                     &ck_arithmetic64_##name, &ck_head32_##name,        \
                                     &ck_head64_##name};                                \
    } while (0)

int ck_find_targets(ck_target *found) {
    int count = 0;
    ck_active_tuning = ck_tunings[DEFAULT];
#if defined(__x86_64__)
    if (__builtin_cpu_is("amd")) ck_active_tuning = ck_tunings[AMD];
    if (is_skylake_server()) ck_active_tuning = ck_tunings[SKYLAKE];
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c()) {
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
            __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
            OFFER(avx512);
        OFFER(avx2);
    }
#elif defined(__aarch64__)
    OFFER(neon);
#endif
    OFFER(generic);
    return count;
}
