#include "npy_header.h"

#include "device/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { HOST_ORDER = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<' };

/* NumPy's kind and size of each dtype that it has. */
static const char *const codes[OKL_C128 + 1] = {
    [OKL_BOOL] = "b1", [OKL_I8] = "i1",  [OKL_I16] = "i2", [OKL_I32] = "i4",   [OKL_I64] = "i8",
    [OKL_U8] = "u1",   [OKL_U16] = "u2", [OKL_U32] = "u4", [OKL_U64] = "u8",   [OKL_F16] = "f2",
    [OKL_F32] = "f4",  [OKL_F64] = "f8", [OKL_C64] = "c8", [OKL_C128] = "c16",
};

okl_status okl__make_npy_header(const okl_tensor *t, okl_text *header) {
    enum { PREFIX = OKL_NPY_MAGIC_BYTES + 4, ALIGNMENT = 64, GROWTH_DIGITS = 21 };
    const size_t size = okl_dtype_size(t->dtype);
    if (!codes[t->dtype])
        return OKL_FAIL(OKL_ERROR_DTYPE,
                        "NumPy has no %s: cast it to f32, or keep its bits with okl_view_as to %s",
                        okl_dtype_name(t->dtype), size == 1 ? "u8" : "u16");
    *header = (okl_text){PREFIX, OKL_NPY_MAGIC "\x01"};
    okl__say(header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
             size == 1 ? '|' : HOST_ORDER, codes[t->dtype]);
    for (int d = 0; d < t->rank; d++) okl__say(header, "%s%" PRId64, d ? ", " : "", t->shape[d]);
    /* NumPy leaves room for the first size to grow. */
    const int room = t->rank ? GROWTH_DIGITS - snprintf(NULL, 0, "%" PRId64, t->shape[0]) : 0;
    okl__say(header, "%s), }%*s", t->rank == 1 ? "," : "", room, "");
    okl__say(header, "%*s\n", (int)(ALIGNMENT - (header->length + 1) % ALIGNMENT), "");
    header->text[PREFIX - 2] = (char)((header->length - PREFIX) & 0xFF);
    header->text[PREFIX - 1] = (char)((header->length - PREFIX) >> 8);
    return OKL_OK;
}

static void skip_spaces(const char **at) {
    *at += strspn(*at, " \t\r\n");
}

static bool take(const char **at, const char *token) {
    skip_spaces(at);
    const bool found = strncmp(*at, token, strlen(token)) == 0;
    if (found) *at += strlen(token);
    return found;
}

typedef char word[24];

/* A short string of printable ASCII, in either quote. Python 2 may put a u before it. */
static bool take_string(const char **at, word text) {
    take(at, "u");
    const char quote = **at;
    if (quote != '\'' && quote != '"') return false;
    size_t length = 0;
    for (++*at; **at != quote; ++*at) {
        if (**at < ' ' || **at > '~' || length + 1 == sizeof(word)) return false;
        text[length++] = **at;
    }
    text[length] = '\0';
    ++*at;
    return true;
}

static okl_status expected(const char *what) {
    return OKL_FAIL(OKL_ERROR_VALUE, "its header is damaged: expected %s", what);
}

static const char *foreign_kind(const char *code) {
    /* ml_dtypes saves float8_e5m2 as f1, and its other types as void. */
    if (!strcmp(code, "V1") || !strcmp(code, "V2") || !strcmp(code, "f1"))
        return "raw bytes, which is how ml_dtypes' bfloat16 and float8 are saved: save "
               "a.view(np.uint16) or a.view(np.uint8), and use okl_view_as";
    switch (code[0]) {
    case 'O': return "pickled Python objects, which are never loaded";
    case 'S':
    case 'U': return "strings, which no tensor can";
    case 'M':
    case 'm': return "dates or times: save a.view(np.int64)";
    case 'V': return "raw bytes or records, which no tensor can";
    default: break;
    }
    if (!strcmp(code, "f12") || !strcmp(code, "f16") || !strcmp(code, "c24") ||
        !strcmp(code, "c32"))
        return "long doubles: convert them to float64 or complex128";
    return "elements of an unknown dtype";
}

static okl_status take_dtype(const char **at, okl_npy_header *header) {
    word descr;
    if (take(at, "[") || take(at, "("))
        return OKL_FAIL(OKL_ERROR_DTYPE, "it holds a structured array: save each field by itself");
    if (!take_string(at, descr)) return expected("a dtype such as '<f4'");
    const char *code = descr + (descr[0] && strchr("<>=|", descr[0]));
    header->swapped = (descr[0] == '<' || descr[0] == '>') && descr[0] != HOST_ORDER;
    for (header->dtype = OKL_BOOL; header->dtype <= OKL_C128; header->dtype++)
        if (codes[header->dtype] && strcmp(codes[header->dtype], code) == 0) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_DTYPE, "with the dtype '%s', it holds %s", descr, foreign_kind(code));
}

static okl_status take_order(const char **at, okl_npy_header *header) {
    header->fortran_order = take(at, "True");
    return header->fortran_order || take(at, "False") ? OKL_OK : expected("True or False");
}

static okl_status take_shape(const char **at, okl_npy_header *header) {
    if (!take(at, "(")) return expected("a tuple as the shape");
    for (bool more = true; !take(at, ")"); more = take(at, ",")) {
        if (!more || **at < '0' || **at > '9') return expected("sizes of 0 or more in the shape");
        int64_t size = 0;
        for (; **at >= '0' && **at <= '9'; ++*at)
            if (__builtin_mul_overflow(size, 10, &size) ||
                __builtin_add_overflow(size, **at - '0', &size))
                return OKL_FAIL(OKL_ERROR_SHAPE, "the shape is too large: a size is past 2^63");
        take(at, "L"); /* Python 2's long */
        if (header->rank < OKL_MAX_RANK) header->shape[header->rank] = size;
        header->rank++;
    }
    if (header->rank <= OKL_MAX_RANK) return OKL_OK;
    return OKL_FAIL(OKL_ERROR_SHAPE, "its rank is %d, but a tensor has at most %d axes",
                    header->rank, OKL_MAX_RANK);
}

okl_status okl__parse_npy_header(const char *dict, size_t length, okl_npy_header *header) {
    static const struct {
        const char *key;
        okl_status (*take)(const char **at, okl_npy_header *header);
    } fields[] = {{"descr", take_dtype}, {"fortran_order", take_order}, {"shape", take_shape}};
    enum { FIELDS = sizeof fields / sizeof *fields };
    static const char keys[] = "the keys 'descr', 'fortran_order' and 'shape', once each";
    *header = (okl_npy_header){0};
    const char *at = dict;
    unsigned seen = 0;
    if (!take(&at, "{")) return expected("a dict");
    for (bool more = true; !take(&at, "}"); more = take(&at, ",")) {
        word key;
        if (!more) return expected("',' or '}'");
        if (!take_string(&at, key) || !take(&at, ":")) return expected(keys);
        int i = 0;
        while (i < FIELDS && strcmp(fields[i].key, key) != 0) i++;
        if (i == FIELDS || seen >> i & 1) return expected(keys);
        seen |= 1U << i;
        OKL_TRY(fields[i].take(&at, header));
    }
    if (seen != (1U << FIELDS) - 1) return expected(keys);
    skip_spaces(&at);
    if (at != dict + length) return expected("only spaces after the dict");
    OKL_TRY(okl__count(header->dtype, header->rank, header->shape, &header->bytes));
    header->bytes *= (int64_t)okl_dtype_size(header->dtype);
    return OKL_OK;
}
