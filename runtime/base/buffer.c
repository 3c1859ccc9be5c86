#include "buffer.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

void okl__put_bytes(okl_buffer *to, const void *data, size_t size) {
    if (to->failed || !size) return;
    if (size > to->room - to->size) {
        const size_t room = 2 * to->room + size + 256;
        char *grown = realloc(to->data, room);
        to->failed = !grown;
        if (!grown) return;
        to->data = grown;
        to->room = room;
    }
    memcpy(to->data + to->size, data, size);
    to->size += size;
}

void okl__put_text(okl_buffer *to, const char *text) {
    okl__put_bytes(to, text, strlen(text));
}

/* printf would take most of the time that a traced call costs. */
static void put_digits(okl_buffer *to, uint64_t value, int decimals) {
    char text[24], *const end = text + sizeof text, *at = end;
    for (int place = 0; value || place <= decimals; place++, value /= 10) {
        if (place && place == decimals) *--at = '.';
        *--at = (char)('0' + value % 10);
    }
    okl__put_bytes(to, at, (size_t)(end - at));
}

void okl__put_number(okl_buffer *to, int64_t value) {
    put_digits(to, (uint64_t)value, 0);
}

void okl__put_thousandths(okl_buffer *to, int64_t value) {
    put_digits(to, (uint64_t)value, 3);
}

/* Of the UTF-8 character that starts the text; 0 if none does. */
static size_t character_bytes(const char *text) {
    const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!utf8) return 0;
    const locale_t apps = uselocale(utf8);
    wchar_t code = 0;
    const size_t bytes = mbrtowc(&code, text, strnlen(text, 4), &(mbstate_t){0});
    uselocale(apps);
    freelocale(utf8);
    return bytes <= 4 && code <= 0x10FFFF ? bytes : 0;
}

static bool is_plain(unsigned char byte) {
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
}

void okl__put_escaped(okl_buffer *to, const char *text) {
    static const char hex[] = "0123456789abcdef";
    while (*text) {
        const unsigned char first = (unsigned char)*text;
        size_t bytes = 0;
        while (is_plain((unsigned char)text[bytes])) bytes++;
        if (first > 127) bytes = character_bytes(text);
        if (bytes)
            okl__put_bytes(to, text, bytes);
        else if (first > 127)
            okl__put_text(to, "\\ufffd");
        else
            okl__put_bytes(to, (char[]){'\\', 'u', '0', '0', hex[first >> 4], hex[first & 15]}, 6);
        text += bytes ? bytes : 1;
    }
}
