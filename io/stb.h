// PNG and JPEG, through stb in a program built with GEO_STB.
#pragma once

#include "mesh.h"
#include "writer.h"

#ifdef GEO_STB
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_NO_SIMD
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#include <stb_image.h>
#include <stb_image_write.h>
#endif

namespace io {

constexpr const char* without_stb = "this program was built without stb, which images need";

// Grey or red, green and blue, and then perhaps opacity; from the top row down.
struct Image {
    int width = 0, height = 0, channels = 0;
    std::unique_ptr<uint16_t[], void (*)(void*)> samples{nullptr, std::free};
};

#ifdef GEO_STB
constexpr bool has_stb = true;

// A JPEG's Huffman table with over 256 codes makes stb before 2.28 write out of bounds.
inline bool has_long_huffman_table(std::string_view jpeg) {
    const auto byte = [&](size_t at) { return at < jpeg.size() ? size_t(uint8_t(jpeg[at])) : 0; };
    for (size_t at = 0; (at = jpeg.find('\xff', at)) != std::string_view::npos;) {
        const size_t marker = byte(++at), end = at + 1 + (byte(at + 1) << 8 | byte(at + 2));
        if (marker <= 1 || marker == 0xff || (marker >= 0xd0 && marker <= 0xd8))
            continue; // no segment
        if (marker == 0xd9) break;
        for (size_t table = at + 3, codes = 0; marker == 0xc4 && table < end; table += 17 + codes) {
            codes = 0;
            for (size_t length = 1; length <= 16; ++length) codes += byte(table + length);
            if (codes > 256) return true;
        }
        at = end;
    }
    return false;
}

static inline Image read_image(const Source& source) {
    constexpr int64_t max_pixels = int64_t(1) << 28;
    const auto* bytes = reinterpret_cast<const uint8_t*>(source.bytes().data());
    const int size = int(std::min<size_t>(source.bytes().size(), INT32_MAX));
    if (starts_with(source.bytes(), "\xff") && has_long_huffman_table(source.bytes()))
        throw source.error("cannot read the image: a Huffman table is too long");
    Image image;
    if (stbi_info_from_memory(bytes, size, &image.width, &image.height, &image.channels) != 0 &&
        int64_t(image.width) * image.height > max_pixels) {
        throw source.error(
            join("the image has more than ", max_pixels, " pixels, which is the limit"));
    }
    image.samples.reset(
        stbi_load_16_from_memory(bytes, size, &image.width, &image.height, &image.channels, 0));
    if (!image.samples) throw source.error(join("cannot read the image: ", stbi_failure_reason()));
    return image;
}

static inline void write_png(Writer& out, int width, int height,
                             const std::vector<Colour>& pixels) {
    int size = 0;
    const std::unique_ptr<uint8_t, void (*)(void*)> png(
        stbi_write_png_to_mem(pixels[0].data(), 3 * width, width, height, 3, &size), std::free);
    if (!png) throw std::bad_alloc();
    out.put(std::string_view(reinterpret_cast<const char*>(png.get()), size_t(size)));
}
#else
constexpr bool has_stb = false;

inline Image read_image(const Source& source) { throw source.error(without_stb); }
inline void write_png(Writer&, int, int, const std::vector<Colour>&) { throw Error(without_stb); }
#endif

inline void refuse_without_stb(const std::string& path) {
    if (!has_stb) throw file_error(path, 0, without_stb);
}

} // namespace io
