// The gCDT paper has one seed, and inserts all other points in one go. This is included in
// gcdt::detail, before the levels.
#pragma once

struct IsStillOut {
    Locator locator;

    GEO_HD bool operator()(uint32_t v) const { return !locator.is_in_mesh(VertexId(v)); }
};

template <class Backend>
void insert_the_rest(Backend& backend, Mesh mesh, const Geometry& geometry, Level seed,
                     Table<VertexId, HalfEdge> edge_at) {
    backend.for_each(seed.triangle_count(), FindVertexEdges{mesh, seed, edge_at});
    const Locator locator{mesh, geometry, edge_at, seed};
    const Buffer<uint32_t> rest = geo::select(backend, seed.count, IsStillOut{locator});
    Buffer<VertexId> points(backend, rest.size());
    backend.copy(points.data(), rest.data(), rest.size() * sizeof(VertexId));
    Buffer<Location> locations(backend, rest.size());
    backend.for_each(rest.size(), FindRoots{locator, points, locations});
    insert_in_rounds(backend, mesh, geometry, points, locations);
    flip_to_delaunay(backend, mesh, geometry, {0, seed.count, 0, seed.coarsest});
}
