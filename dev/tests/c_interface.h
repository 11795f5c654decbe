// The C interfaces.
#pragma once

#include "desk.h"

namespace tests {

template <class T>
std::vector<T> fetched(geo::CContext* context, const char* name) {
    const auto [rows, columns, bytes] = context->size_of(name);
    EXPECT(bytes == sizeof(T));
    std::vector<T> items(rows * columns);
    context->fetch(name, items.data());
    return items;
}

inline std::map<std::string, double> figures_of(gcdt_context* context) {
    std::map<std::string, double> all;
    double value = 0;
    for (const char* name = nullptr; (name = gcdt_figure(context, all.size(), &value)) != nullptr;)
        all[name] = value;
    return all;
}

const Group c_interface_tests([] {
    add("C interface: gcdt", [] {
        const double bow[] = {0, 0, 6, 4, 6, 0, 0, 4};
        const uint32_t ring[] = {0, 1, 1, 2, 2, 3, 3, 0};
        std::vector<size_t> counts(2);
        std::vector<uint32_t> triangles(6);
        std::vector<double> crossing(2);
        gcdt_context* context = gcdt_open(-2, nullptr);
        EXPECT(gcdt_device(context) == -2);
        EXPECT(gcdt_triangulate(context, bow, 4, ring, 4, nullptr, 0, 2, counts.data()) == 0);
        EXPECT(counts == std::vector<size_t>{2, 1});
        EXPECT(gcdt_fetch(context, triangles.data(), crossing.data()) == 0);
        EXPECT(crossing == std::vector<double>{3, 2});
        EXPECT(std::count(triangles.begin(), triangles.end(), 4) == 2);
        EXPECT(gcdt_triangulate(context, bow, 3, ring, 4, nullptr, 0, 2, counts.data()) == 1);
        EXPECT(contains(gcdt_error(), "segment 2 names point 3"));
        EXPECT(gcdt_fetch(context, triangles.data(), nullptr) == 1);
        EXPECT(contains(gcdt_error(), "no result"));
        gcdt_close(context);
        EXPECT(gcdt_open(1000, nullptr) == nullptr);
        EXPECT(gcdt_fetch(nullptr, nullptr, nullptr) == 1);
    });
    add("C interface: the options and arrays of gcdt", [] {
        const double points[] = {0, 0, 8, 0, 8, 1, 0, 1, 4, 0.5}, heights[] = {0, 8, 8, 0, 4},
                     size = 0.25;
        gcdt_context* context = gcdt_open_with(-1, nullptr, 2, 0);
        gcdt_input input{};
        input.points = points, input.point_count = 5, input.heights = heights;
        gcdt_options options{};
        options.flags = gcdt_simplify | gcdt_topology;
        EXPECT(gcdt_mesh(context, &input, &options) == 0);
        std::array<size_t, 3> shape{};
        EXPECT(gcdt_array_size(context, "edges", shape.data()) == 0 &&
               shape == std::array<size_t, 3>{5, 5, 4});
        EXPECT(gcdt_array_size(context, "egdes", shape.data()) == 1 &&
               contains(gcdt_error(), "no array 'egdes'"));
        EXPECT(gcdt_take_index(context) == nullptr);

        options.flags = gcdt_surface | gcdt_indexed, options.min_angle = 30;
        options.size_points = points, options.sizes = &size, options.size_point_count = 1;
        EXPECT(gcdt_mesh(context, &input, &options) == 0);
        const auto all = fetched<double>(context, "points"),
                   z = fetched<double>(context, "heights");
        EXPECT(all.size() == 2 * z.size() && z.size() > 8 / 0.0271 / 2);
        for (size_t i = 0; i < z.size(); ++i) EXPECT(std::abs(z[i] - all[2 * i]) < 1e-12);
        EXPECT(figures_of(context).at("least_angle") >= 30);
        EXPECT(figures_of(context).at("steiner_points") == double(z.size() - 5));

        const auto triangles = fetched<uint32_t>(context, "triangles");
        gcdt_index* index = gcdt_take_index(context);
        gcdt_close(std::exchange(context, gcdt_open(-1, nullptr)));
        const double queries[] = {9, 9, 3.3, 0.3};
        EXPECT(gcdt_locate(context, index, queries, 2) == 0);
        const auto found = fetched<uint32_t>(context, "found");
        const auto weights = fetched<double>(context, "weights");
        double x = 0;
        for (size_t k = 0; k < 3; ++k) x += weights[3 + k] * z[triangles[size_t(3) * found[1] + k]];
        EXPECT(found[0] == geo::none && std::abs(x - 3.3) < 1e-12);
        gcdt_free_index(index);
        options.splits = 3;
        EXPECT(gcdt_mesh(context, &input, &options) == 1 && contains(gcdt_error(), "splits is 3"));
        gcdt_close(context);
    });
    add("C interface: booleans and cells", [] {
        using Numbers = std::vector<uint32_t>;
        const double points[] = {0, 0, 2, 0, 2, 2, 0, 2, 1, 1, 3, 1, 3, 3, 1, 3};
        const uint32_t rings[] = {0, 4, 8}, polygons[] = {0, 1, 2};
        gcdt_polygons layer{points, 8, rings, 2, polygons, 2, nullptr, nullptr, nullptr, 0};
        gcdt_context* context = gcdt_open(-3, nullptr);
        EXPECT(gcdt_overlay(context, &layer, gcdt_union, nullptr, 1) == 0);
        EXPECT(fetched<uint32_t>(context, "groups") == Numbers{0, 0, 1, 1});
        EXPECT(fetched<uint32_t>(context, "ring_offsets") == Numbers{0, 7, 12, 19});
        EXPECT(gcdt_fetch(context, nullptr, nullptr) == 1);
        EXPECT(gcdt_overlay(context, &layer, 4, nullptr, 0) == 1);
        layer.polygon_count = 1;
        EXPECT(gcdt_voronoi(context, points, 2, &layer) == 0);
        EXPECT(fetched<double>(context, "ring_points") ==
               std::vector<double>{0, 0, 1, 0, 1, 2, 0, 2, 0, 0, 1, 0, 2, 0, 2, 2, 1, 2, 1, 0});
        gcdt_close(context);
    });
    add("C interface: items of several polygons", [] {
        const double points[] = {0, 0, 1, 0, 0, 1, 2, 0, 3, 0, 2, 1, 0, 0, 4, 0, 0, 4};
        const uint32_t rings[] = {0, 3, 6, 9}, polygons[] = {0, 1, 2, 3}, items[] = {0, 2, 2, 3};
        gcdt_polygons layer{points, 9, rings, 3, polygons, 3, nullptr, nullptr, items, 3};
        gcdt_context* context = gcdt_open(-1, nullptr);
        EXPECT(gcdt_triangulate_each(context, &layer) == 0);
        EXPECT(fetched<uint32_t>(context, "triangle_offsets") == std::vector<uint32_t>{0, 2, 2, 3});
        EXPECT(fetched<uint8_t>(context, "statuses") == std::vector<uint8_t>{0, 2, 0});
        EXPECT(gcdt_overlay(context, &layer, gcdt_union, nullptr, 1) == 0);
        const auto groups = fetched<uint32_t>(context, "groups");
        EXPECT(std::multiset(groups.begin(), groups.end()) ==
               std::multiset<uint32_t>{0, 0, 2, 2, 2});
        EXPECT(gcdt_voronoi(context, points, 1, &layer) == 0);
        EXPECT(fetched<double>(context, "areas") == std::vector<double>{8});
        layer.item_count = 2;
        EXPECT(gcdt_triangulate_each(context, &layer) == 1 &&
               contains(gcdt_error(), "from 0 to 3"));
        gcdt_close(context);
    });
    add("C interface: tensors of any type come as they are, or not at all", [] {
        gcdt_context* context = gcdt_open(-2, nullptr);
        const auto converted = [&](auto values, geo::Tensor::Kind kind, size_t bytes) {
            const int64_t shape[] = {2, 2}, strides[] = {1, 2};
            const geo::Tensor given{
                values.data(), geo::Tensor::host, 0, 2, kind, 8 * sizeof values[0], 1,
                shape,         strides,           0};
            auto* own =
                static_cast<geo::ManagedTensor*>(gcdt_convert_array(context, &given, bytes));
            std::vector<double> all;
            for (int k = 0; own != nullptr && k < 4; ++k)
                all.push_back(bytes == 8 ? static_cast<double*>(own->tensor.data)[k]
                                         : static_cast<uint32_t*>(own->tensor.data)[k]);
            gcdt_release_array(own);
            return all;
        };
        using Halves = std::array<uint16_t, 4>;
        using Values = std::vector<double>;
        EXPECT(converted(Halves{0x3c00, 0xc100, 1, 0x7bff}, geo::Tensor::real, 8) ==
               Values{1, 0x1p-24, -2.5, 65504});
        EXPECT(converted(Halves{0x3f80, 0x4040, 0, 0x4100}, geo::Tensor::brain_float, 4) ==
               Values{1, 0, 3, 8});
        EXPECT(converted(std::array<int8_t, 4>{-128, 1, 2, 127}, geo::Tensor::integer, 8) ==
               Values{-128, 2, 1, 127});
        EXPECT(converted(std::array<int8_t, 4>{0, -1, 2, 3}, geo::Tensor::integer, 4).empty() &&
               contains(gcdt_error(), "row 1"));
        EXPECT(converted(std::array{0.F, 1.F, 2.5F, 3.F}, geo::Tensor::real, 4).empty());
        EXPECT(converted(std::array<uint64_t, 4>{UINT64_MAX}, geo::Tensor::natural, 8).empty());
        EXPECT(converted(Halves{}, geo::Tensor::Kind(5), 8).empty() &&
               contains(gcdt_error(), "real numbers"));
        gcdt_close(context);
    });
    add("C interface: cuacd", [] {
        Mesh l = l_prism();
        std::vector<size_t> counts(3);
        cuacd_context* context = cuacd_open(-2, nullptr);
        const auto decompose = [&](double threshold) {
            return cuacd_decompose(context, &l.vertices[0].x, l.vertices.size(), &l.triangles[0].a,
                                   l.triangles.size(), threshold, 0, 0, counts.data());
        };
        EXPECT(cuacd_fetch(context, nullptr, nullptr, nullptr) == 1);
        EXPECT(decompose(0.05) == 0);
        EXPECT(counts[0] == 2);
        std::vector<uint32_t> sizes(4), triangles(3 * counts[2]);
        std::vector<double> vertices(3 * counts[1]);
        EXPECT(cuacd_fetch(context, sizes.data(), vertices.data(), triangles.data()) == 0);
        EXPECT(sizes[0] + sizes[2] == counts[1]);
        EXPECT(sizes[1] + sizes[3] == counts[2]);
        EXPECT(*std::max_element(vertices.begin(), vertices.end()) == 2);
        EXPECT(decompose(7) == 1);
        EXPECT(contains(cuacd_error(), "threshold"));
        l = shapes::box({0, 0, 0}, {2, 4, 6});
        const cuacd_mesh mesh{
            &l.vertices[0].x, l.vertices.size(), &l.triangles[0].a, l.triangles.size(), 0, 0};
        cuacd_options options = CUACD_DEFAULT_OPTIONS;
        options.flags = cuacd_primitives;
        EXPECT(cuacd_decompose_mesh(context, &mesh, &options) == 0);
        EXPECT(fetched<uint32_t>(context, "shapes") == std::vector<uint32_t>{1});
        EXPECT(fetched<double>(context, "primitives") ==
               std::vector<double>{1, 2, 3, 1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 2, 3});
        EXPECT(is_near(fetched<double>(context, "measures")[5], 48, 1e-9));
        options.flags = 1024;
        EXPECT(cuacd_decompose_mesh(context, &mesh, &options) == 1);
        cuacd_close(context);
    });
    add("C interface: a scene of cuacd", [] {
        cuacd_context* context = cuacd_open(-1, nullptr);
        const Mesh l = shapes::l_prism(), cube = shapes::box({0, 0, 0}, {1, 1, 1});
        const cuacd_mesh meshes[] = {
            {&l.vertices[0].x, l.vertices.size(), &l.triangles[0].a, l.triangles.size(), 0, 0},
            {&cube.vertices[0].x, cube.vertices.size(), &cube.triangles[0].a, 12, 0, 0}};
        const uint32_t instances[] = {0, 7, 1, 3};
        const double places[] = {1, 0, 0, 0, 1, 0, 0, 0, 1, 0,   0,   0,
                                 1, 0, 0, 0, 1, 0, 0, 0, 1, 1.1, 1.1, 0};
        for (const uint32_t budget : {0U, 2U}) { // the cube is in the corner of the L
            const cuacd_scene scene{meshes, 2, instances, places, 2, budget, 0};
            EXPECT(cuacd_decompose_scene(context, &scene, nullptr) == 0);
            EXPECT(fetched<uint32_t>(context, "touching").size() == budget);
            EXPECT(fetched<uint32_t>(context, "counts")[0] == 2 - budget / 2);
        }
        EXPECT(fetched<uint32_t>(context, "touching") == std::vector{3U, 7U});
        cuacd_close(context);
    });
});

} // namespace tests
