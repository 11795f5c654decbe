// Lidar points in ASPRS's LAS, versions 1.0 to 1.4.
#pragma once

#include "bytes.h"
#include "drawing.h"

namespace io {

inline Error laz_error(const std::string& path) {
    return file_error(path, 0,
                      join("LAZ is not read; convert it on the way in: laszip -i ",
                           shell_word(path), " -olas -stdout | gcdt - -o out.ply"));
}

// From the variable-length records: WKT, or else the EPSG code among the GeoTIFF keys.
inline std::string las_crs(const Bytes& in) {
    std::string wkt, coded;
    const auto read_records = [&](size_t at, size_t count, size_t header) {
        for (; count > 0; --count) {
            const size_t length =
                header == 54 ? in.at<uint16_t>(at + 20) : in.at<uint64_t>(at + 20);
            const std::string_view body = in.part(at + header, length);
            const uint16_t kind =
                starts_with(in.part(at + 2, 16), "LASF_Projection") ? in.at<uint16_t>(at + 18) : 0;
            if (kind == 2112) wkt = crs_of_wkt(body);
            for (size_t key = at + header + 8; kind == 34735 && key + 8 <= at + header + length;
                 key += 8) {
                const auto [name, place, size, code] = in.at<std::array<uint16_t, 4>>(key);
                if ((name == 2048 || name == 3072) && place == 0)
                    coded = code > 0 && code < 32767 ? epsg_name(code) : "";
            }
            at += header + length;
        }
    };
    read_records(in.at<uint16_t>(94), in.at<uint32_t>(100), 54);
    if (in.at<uint8_t>(25) >= 4) read_records(in.at<uint64_t>(235), in.at<uint32_t>(243), 60);
    return wkt.empty() ? coded : wkt;
}

// Says what was left out, or refuses a choice of classes that leaves nothing.
inline void report_classes(const Source& source, const std::array<size_t, 256>& counts,
                           const ReadOptions& options, Drawing& drawing) {
    std::string present;
    for (size_t k = 0; k < counts.size(); ++k)
        present += counts[k] > 0 ? join(present.empty() ? "" : ", ", k) : "";
    if (drawing.points.empty() && !options.classes.empty())
        throw source.error("no point has one of those classes; there are " +
                           (present.empty() ? "none" : present));
    if (options.classes.empty() && counts[2] > 0 && counts[2] < drawing.points.size())
        drawing.remarks.push_back(
            join("it has the classes ", present, "; --class 2 keeps only the ground"));
}

inline Drawing read_las(const Source& source, const ReadOptions& options) {
    const Bytes header(source, "the end of its header");
    if (header.part(0, 4) != "LASF") throw source.error("it does not start as a LAS file does");
    const auto format = header.at<uint8_t>(104);
    if (format >= 64) throw laz_error(source.path());
    const size_t length = header.at<uint16_t>(105),
                 extended_count = header.at<uint8_t>(25) >= 4 ? header.at<uint64_t>(247) : 0,
                 count = extended_count > 0 ? extended_count : header.at<uint32_t>(107);
    if (format > 10 || length < 20)
        throw source.error(
            join("the point format ", int(format), " of ", length, " bytes is not known"));
    if (count > source.bytes().size()) throw source.error("it ends before its last point");
    const Bytes records(
        source, Bytes(source, "its last point").part(header.at<uint32_t>(96), count * length), "");
    const auto scale = header.at<std::array<double, 3>>(131),
               offset = header.at<std::array<double, 3>>(155);
    for (int k = 0; k < 3; ++k) {
        if (!std::isfinite(std::abs(scale[k]) * 0x1p31 + std::abs(offset[k])) || scale[k] == 0)
            throw source.error("its scale or offset is 0 or not finite");
    }
    Drawing drawing;
    drawing.attribute_count = 1;
    drawing.crs = las_crs(header);
    if (options.classes.empty())
        geo::reserve(drawing.points, count), geo::reserve(drawing.attributes, count);
    std::array<size_t, 256> counts{};
    size_t withheld = 0;
    for (size_t at = 0; at < count * length; at += length) {
        const auto flags = records.at<uint8_t>(at + 15);
        const uint32_t kind = format < 6 ? flags & 31 : records.at<uint8_t>(at + 16);
        const bool is_withheld = (flags & (format < 6 ? 128 : 4)) != 0; // the format's "deleted"
        is_withheld ? ++withheld : ++counts[kind];
        if (is_withheld || (!options.classes.empty() && options.classes.count(kind) == 0)) continue;
        const auto steps = records.at<std::array<int32_t, 3>>(at);
        const auto along = [&](int k) { return geo::multiply(steps[k], scale[k]) + offset[k]; };
        drawing.points.push_back({along(0), along(1)});
        drawing.attributes.push_back(along(2));
    }
    if (withheld > 0)
        drawing.remarks.push_back(
            join("left out ", counted(withheld, "point"), " marked as withheld"));
    report_classes(source, counts, options, drawing);
    return drawing;
}

} // namespace io
