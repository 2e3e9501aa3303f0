/* Cases of a switch over formats that set dst[i] from src[i], for `count` places. The compiler
 * vectorises them. */
#define CONVERT_CASE(format, type, value)                \
    case format:                                         \
        for (int64_t i = 0; i < count; i++) {            \
            type x;                                      \
            memcpy(&x, src + i * sizeof x, sizeof x);    \
            dst[i] = value;                              \
        }                                                \
        break

#define CONVERT_CASES_THAT_FIT_INT64   \
    CONVERT_CASE(CK_I8, int8_t, x);    \
    CONVERT_CASE(CK_I16, int16_t, x);  \
    CONVERT_CASE(CK_I32, int32_t, x);  \
    CONVERT_CASE(CK_I64, int64_t, x);  \
    CONVERT_CASE(CK_U8, uint8_t, x);   \
    CONVERT_CASE(CK_U16, uint16_t, x); \
    CONVERT_CASE(CK_U32, uint32_t, x)
