// What cuacd's writers take. Include cuacd.cu first.
#pragma once

#include "mesh.h"

namespace io {

enum class Engine { any, unreal, godot };

// How the user wants the bodies written.
struct Dress {
    Engine engine = Engine::any;
    bool is_free = false;    // they may move
    bool has_visual = false; // each has its mesh beside its hulls
};

// A mesh and its hulls, in the mesh's own units and axes. That of a scene has all its objects and
// their hulls where they stand, and also each object as a body in a frame of its own.
struct HullSet {
    Object input;
    std::vector<Object> hulls;
    std::string name;                  // the input's; it may hold any bytes
    std::string unique_name;           // for what must differ among the bodies of one scene
    bool is_y_up = false;              // by the custom of the input's format; or else z is
    cuacd::Up up = cuacd::Up::unknown; // as the user or the format says
    cuacd::Inertia inertia{};          // its `volume` is a mass here
    std::vector<cuacd::Primitive> primitives{}; // by hull, or empty
    Dress dress{};

    // Of a scene:
    std::vector<HullSet> bodies{};
    const Source* source = nullptr; // its file
    // Of one of its bodies:
    Transform frame{};    // rigid
    uint32_t twin = 0;    // the first body with the same shapes in its frame
    uint32_t node = none; // in a glTF file, with the map from the body's frame to the node's
    Transform within_node{};

    // For the formats that name a file for each mesh:
    std::vector<std::string> files{};
    std::string visual_file{};
    Vec3 origin{}; // of the coordinates in those files

    Span<const HullSet> members() const {
        return bodies.empty() ? Span<const HullSet>{this, 1} : span_of(bodies);
    }
    cuacd::Shape shape(size_t h) const {
        return primitives.empty() ? cuacd::Shape::hull : primitives[h].shape;
    }
    Extent extent() const {
        Extent extent;
        for (const Object& hull : hulls) extent = hull.extent(extent);
        return extent;
    }
};

inline Transform frame_of(const cuacd::Primitive& shape) {
    return {{shape.axes[0], shape.axes[1], shape.axes[2]}, shape.centre};
}

} // namespace io
