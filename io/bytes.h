// Reads a binary file by offsets, none of which can lead outside it.
#pragma once

#include "text.h"

namespace io {

class Bytes {
public:
    // `missing` completes "it ends before ".
    Bytes(const Source& source, std::string_view bytes, const char* missing)
        : source_(source), bytes_(bytes), missing_(missing) {}
    Bytes(const Source& source, const char* missing) : Bytes(source, source.bytes(), missing) {}

    std::string_view part(size_t start, size_t length) const {
        if (start > bytes_.size() || length > bytes_.size() - start)
            throw source_.error(join("it ends before ", missing_));
        return bytes_.substr(start, length);
    }
    // Little-endian, as every machine that runs CUDA is.
    template <class T>
    T at(size_t start) const {
        T value;
        std::memcpy(&value, part(start, sizeof value).data(), sizeof value);
        return value;
    }
    uint32_t big_endian_at(size_t start) const { return __builtin_bswap32(at<uint32_t>(start)); }

private:
    const Source& source_;
    std::string_view bytes_;
    const char* missing_;
};

} // namespace io
