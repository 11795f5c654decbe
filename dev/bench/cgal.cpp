// Times CGAL's constrained Delaunay triangulation, with exact predicates and spatial sorting.
//
//     cgal FILE...      prints "triangles ms" for each; cdt.cu writes the files

#include <CGAL/Constrained_Delaunay_triangulation_2.h>
#include <CGAL/Exact_predicates_inexact_constructions_kernel.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <vector>

using Kernel = CGAL::Exact_predicates_inexact_constructions_kernel;
using Mesh =
    CGAL::Constrained_Delaunay_triangulation_2<Kernel, CGAL::Default, CGAL::Exact_predicates_tag>;

template <class T>
std::vector<T> read(std::ifstream& in, size_t count) {
    std::vector<T> items(count);
    in.read(reinterpret_cast<char*>(items.data()), std::streamsize(count * sizeof(T)));
    return items;
}

int main(int argc, char** argv) {
    for (int k = 1; k < argc; ++k) {
        std::ifstream in(argv[k], std::ios::binary);
        const auto counts = read<uint64_t>(in, 2);
        const auto points = read<Kernel::Point_2>(in, counts[0]);
        const auto segments = read<std::pair<uint32_t, uint32_t>>(in, counts[1]);
        const auto start = std::chrono::steady_clock::now();
        Mesh mesh;
        if (segments.empty()) {
            mesh.insert(points.begin(), points.end());
        } else {
            mesh.insert_constraints(points.begin(), points.end(), segments.begin(), segments.end());
        }
        const std::chrono::duration<double, std::milli> time =
            std::chrono::steady_clock::now() - start;
        std::printf("%zu %f\n", mesh.number_of_faces(), time.count());
        std::fflush(stdout);
    }
}
