"""The calls and structures of gcdt.h."""

from ctypes import Structure, c_double, c_int, c_size_t, c_void_p
from pathlib import Path

from ._binding import Library

library = Library(
    Path(__file__).parent,
    {
        "set_bounds": "p",
        "triangulate": "pnpnpnip",
        "fetch": "pp",
        "overlay": "pipip",
        "voronoi": "pnpp",
        "fetch_polygons": "pppp",
        "fetch_groups": "pp",
        "fetch_cells": "pp",
        "triangulate_each": "pp",
        "fetch_each": "pp",
    },
)


class Bounds(Structure):
    _fields_ = (
        ("min_angle", c_double),
        ("max_area", c_double),
        ("sizes", c_void_p),
        ("size_count", c_size_t),
        ("max_steiner_points", c_size_t),
        ("conforming", c_int),
        ("whole_segments", c_int),
        ("heights", c_void_p),
        ("max_error", c_double),
    )


class PolygonArray(Structure):
    _fields_ = (
        ("points", c_void_p),
        ("point_count", c_size_t),
        ("ring_offsets", c_void_p),
        ("ring_count", c_size_t),
        ("polygon_offsets", c_void_p),
        ("polygon_count", c_size_t),
        ("fills", c_void_p),
        ("groups", c_void_p),
    )
