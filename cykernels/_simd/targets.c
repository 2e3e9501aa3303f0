/* Which compiled targets this CPU can run. Built without any target's flags. */
#include "screen/api.h"

#if defined(__x86_64__)
#include <cpuid.h>

/* __builtin_cpu_supports would need a library that not every toolchain links. */
typedef struct {
    unsigned eax, ebx, ecx, edx;
} registers;

/* All zeros for a leaf that the CPU lacks. */
static registers cpuid(unsigned leaf) {
    registers r = {0};
    __get_cpuid_count(leaf, 0, &r.eax, &r.ebx, &r.ecx, &r.edx);
    return r;
}

static int has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* The registers that the operating system saves, without which their instructions fault. */
enum { YMM_STATE = 0x06, ZMM_STATE = 0xe0 };

static unsigned saved_state(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

static int has_avx2(void) {
    return has_all(cpuid(1).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_POPCNT) &&
           has_all(cpuid(7).ebx, bit_AVX2) && has_all(saved_state(), YMM_STATE);
}

static int has_avx512(void) {
    return has_avx2() && has_all(saved_state(), ZMM_STATE) &&
           has_all(cpuid(7).ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
}

#ifdef CK_HAS_AVX_VNNI_UNIT
static int has_avx_vnni(void) {
    registers r = {0};
    __get_cpuid_count(7, 1, &r.eax, &r.ebx, &r.ecx, &r.edx);
    return has_avx2() && cpuid(7).eax >= 1 && has_all(r.eax, 1 << 4);
}
#endif

static int has_vnni(void) { return has_all(cpuid(7).ecx, bit_AVX512VNNI); }

/* Family 6, model 0x55, which Cascade Lake and Cooper Lake share. */
static int is_skylake_server(void) {
    return cpuid(0).ebx == signature_INTEL_ebx && (cpuid(1).eax & 0xf0ff0) == 0x50650;
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

static int has_sdot(void) { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#elif defined(__aarch64__) && defined(__APPLE__)
static int has_sdot(void) { return 1; }
#elif defined(__aarch64__)
static int has_sdot(void) { return 0; }
#endif

enum { DEFAULT, AMD, SKYLAKE };

const ck_tuning ck_tunings[CK_N_TUNINGS] = {
    [DEFAULT] = {"default", .stream_traffic = 14 << 20},
    [AMD] = {"amd", .prefetch_to_l2 = 1, .avoid_buffering = 1, .stream_traffic = 30 << 20},
    [SKYLAKE] = {"skylake", .avoid_streaming = 1, .stream_traffic = 14 << 20},
};
ck_tuning ck_active_tuning;

/* Puts a file's functions, as compiled for a target, in a table. They replace any of the same name. */
#define INSTALL(unit, target, table)                         \
    do {                                                     \
        extern void ck_install_##unit##_##target(ck_simd *); \
        ck_install_##unit##_##target(table);                 \
    } while (0)

/* Fills the tables of the target `name` with the functions that were compiled for `target`. */
#define OFFER(name, target)                                                     \
    do {                                                                        \
        ck_simd *f32 = &ck_target_##name.f32, *f64 = &ck_target_##name.f64;     \
        INSTALL(copies32, target, f32); INSTALL(copies32, target, f64);         \
        INSTALL(arithmetic32, target, f32); INSTALL(arithmetic64, target, f64); \
        INSTALL(exact32, target, f32); INSTALL(exact64, target, f64);           \
        INSTALL(head32, target, f32); INSTALL(head64, target, f64);             \
        INSTALL(products32, target, f32); INSTALL(products64, target, f64);     \
        INSTALL(gguf_products32, target, f32);                                  \
        found[count++] = &ck_target_##name;                                     \
    } while (0)

ck_target ck_target_avx512 = {"avx512"}, ck_target_avx2 = {"avx2"}, ck_target_neon = {"neon"};
ck_target ck_target_avxvnni = {"avxvnni"}, ck_target_generic = {"generic"};
extern const ck_screen ck_screen_avx512, ck_screen_avx_vnni, ck_screen_avx2, ck_screen_neon;

int ck_find_targets(const ck_target **found) {
    int count = 0;
    ck_active_tuning = ck_tunings[DEFAULT];
#if defined(__x86_64__)
    if (cpuid(0).ebx == signature_AMD_ebx) ck_active_tuning = ck_tunings[AMD];
    if (is_skylake_server()) ck_active_tuning = ck_tunings[SKYLAKE];
    if (has_avx512()) OFFER(avx512, avx512);
#ifdef CK_HAS_AVX_VNNI_UNIT
    if (has_avx_vnni()) {
        OFFER(avxvnni, avx2);
        INSTALL(avx_vnni32, avx2, &ck_target_avxvnni.f32);
        ck_target_avxvnni.screen = &ck_screen_avx_vnni;
    }
#endif
    if (has_avx2()) OFFER(avx2, avx2);
    ck_target_avx2.screen = &ck_screen_avx2;
    ck_target_avx512.screen = &ck_screen_avx512;
    if (has_avx512() && !has_vnni()) { /* These two need VNNI. AVX2's versions give the same results. */
        ck_target_avx512.screen = &ck_screen_avx2;
        INSTALL(gguf_products32, avx2, &ck_target_avx512.f32);
    }
#elif defined(__aarch64__)
    OFFER(neon, neon);
    if (has_sdot()) ck_target_neon.screen = &ck_screen_neon;
    else ck_target_neon.f32.max_byte_code_bits = 0;
#endif
    OFFER(generic, generic);
    return count;
}
