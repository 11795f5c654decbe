// What cuacd's writers take. Include cuacd.cu first.
#pragma once

#include "mesh.h"

namespace io {

// A mesh and its hulls, in the mesh's own units and axes.
struct HullSet {
    Object input;
    std::vector<Object> hulls;
    std::string name;                  // the input's; it may hold any bytes
    std::string unique_name;           // for what must differ among the bodies of one scene
    bool is_y_up = false;              // by the custom of the input's format; or else z is
    cuacd::Up up = cuacd::Up::unknown; // as the user or the format says
    cuacd::Inertia inertia{};          // its `volume` is a mass here
    std::vector<cuacd::Primitive> primitives{}; // by hull, or empty

    // For a scene, which names a file for each hull:
    std::vector<std::string> files{};
    Vec3 origin{}; // of the coordinates in those files

    cuacd::Shape shape(size_t h) const {
        return primitives.empty() ? cuacd::Shape::hull : primitives[h].shape;
    }
    Extent extent() const {
        Extent extent;
        for (const Object& hull : hulls) extent = hull.extent(extent);
        return extent;
    }
};

} // namespace io
