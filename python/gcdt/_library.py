"""The calls and structures of gcdt.h."""

from pathlib import Path

from ._binding import Library, structure

library = Library(
    Path(__file__).parent,
    {
        "mesh": "ippp",
        "take_index": "pp",
        "free_index": "vp",
        "locate": "ipppn",
        "overlay": "ippipi",
        "voronoi": "ippnp",
        "triangulate_each": "ipp",
    },
)

Polygons = structure(
    """p:points n:point_count p:ring_offsets n:ring_count p:polygon_offsets n:polygon_count
    p:fills p:groups p:offsets n:item_count"""
)
Input = structure(
    """p:points n:point_count p:segments n:segment_count p:holes n:hole_count
    p:region_seeds n:region_seed_count p:heights p:polygons p:fills p:groups n:polygon_count
    n:first_boundary p:layer"""
)
Options = structure(
    """i:domain u:flags d:min_angle d:max_area d:max_edge d:max_error n:max_steiner_points
    p:region_areas n:region_area_count p:size_points p:sizes n:size_point_count
    p:size_triangles n:size_triangle_count i:splits i:operation i:tracing u:crossings_per_batch
    p:trace p:user"""
)

# The flag that asks for each array, where one is needed.
FLAGS_OF_ARRAYS = {
    "neighbours": 1,
    "edges": 1,
    "subsegments": 2,
    "carved": 4,
    "duplicates": 8,
    "circumcentres": 16,
    "angle_histogram": 32,
    "triangle_edges": 64,
    "blend_points": 128,
    "blend_weights": 128,
    "crossing_segments": 0,
    "crossing_parameters": 0,
    "steiner_ends": 0,
    "conflicts": 0,
}
SURFACE, REMOVE_TERRACES, SIMPLIFY, CONFORMING, LIMIT_POINTS, INDEXED = (
    1 << k for k in range(8, 14)
)
HOST_ONLY = FLAGS_OF_ARRAYS["blend_points"] | SURFACE
