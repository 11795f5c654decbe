"""Tests of the installed Python package. dev/examples.py installs it and runs them."""

import importlib.util
import multiprocessing
import unittest
from concurrent.futures import ThreadPoolExecutor

import cuacd
import gcdt
import numpy as np

KITE = [[0, 0], [4, -1], [8, 0], [4, 1]]
CORNER = (
    np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]),
    [[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]],
)


def square(low, high):
    return [[low, low], [high, low], [high, high], [low, high]]


def areas_of(mesh):
    a, b, c = mesh.points[mesh.triangles.T]
    return ((b - a)[:, 0] * (c - a)[:, 1] - (b - a)[:, 1] * (c - a)[:, 0]) / 2


def seeded_triangles(seed):
    return gcdt.triangulate(np.random.default_rng(seed).random((500, 2))).triangles.tolist()


class Triangulation(unittest.TestCase):
    def test_any_dtype_or_stride_gives_the_same_mesh(self):
        wanted = gcdt.triangulate(KITE, [[0, 2]]).triangles
        self.assertTrue(all({0, 2} < set(t) for t in wanted.tolist()))
        for dtype in ("i1", "i8", ">i4", "f2", "f4", ">f8", np.longdouble):
            points, segments = np.array(KITE, dtype), np.array([[2, 9, 0]], dtype)[:, ::-2]
            for view in (points, points.T.copy().T, points.repeat(2, axis=1)[:, ::2]):
                np.testing.assert_array_equal(gcdt.triangulate(view, segments).triangles, wanted)

    def test_bad_input_names_its_cause(self):
        for cause, points, options in [
            (r"\(n, 2\), not \(2, 4\)", np.transpose(KITE), {}),
            ("not complex128", np.array(KITE) * 1j, {}),
            ("doubles cannot hold", np.array(KITE) + 2**60, {}),
            ("masked", np.ma.masked_equal(KITE, 8), {}),
            ("not -1 to 2", KITE, {"segments": [[-1, 2]]}),
            ("to 4294967298", KITE, {"segments": [[0, 2**32 + 2]]}),
            ("whole numbers", KITE, {"segments": [[0, 1.5]]}),
            ("names point 7", KITE, {"segments": [[0, 7]]}),
            ("one for each point", KITE, {"heights": [1], "max_error": 1}),
            ("no GPU 999", KITE, {"device": 999}),
        ]:
            with self.assertRaisesRegex((gcdt.Error, TypeError), cause):
                gcdt.triangulate(points, **options)

    def test_bounds_hold_for_one_call(self):
        ring = [[0, 1], [1, 2], [2, 3], [3, 0]]
        fine = areas_of(gcdt.triangulate(KITE, ring, domain="enclosed", max_area=0.1))
        self.assertTrue(0 < fine.min() and fine.max() <= 0.1 and np.isclose(fine.sum(), 8))
        self.assertEqual(gcdt.triangulate(KITE, [[0, 2], [1, 3]]).points.tolist(), [*KITE, [4, 0]])
        flat = gcdt.triangulate([*KITE, [4, 0]], heights=[0, 0, 0, 0, 0.1], max_error=0.2)
        self.assertEqual(len(flat.triangles), 2)

    def test_threads_and_processes(self):
        wanted = [seeded_triangles(seed) for seed in range(4)]
        with ThreadPoolExecutor(2) as threads:
            self.assertEqual(list(threads.map(seeded_triangles, range(4))), wanted)
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(2) as pool:
                self.assertEqual(pool.map(seeded_triangles, range(4)), wanted)


class Polygons(unittest.TestCase):
    def test_booleans(self):
        for operation, area in {"union": 7, "intersection": 1, "difference": 3, "xor": 6}.items():
            result = gcdt.overlay([[square(0, 2)]], [[square(1, 3)]], operation)
            self.assertEqual(areas_of(gcdt.triangulate_each(result)).sum(), area)
        self.assertEqual(len(gcdt.overlay([[square(0, 2)]], [], "intersection")), 0)
        faces = gcdt.overlay([[square(0, 2)]], [[square(1, 3)]], faces=True)
        groups = np.split(faces.groups, faces.group_offsets[1:-1])
        self.assertEqual(sorted(g.tolist() for g in groups), [[0], [0, 1], [1]])

    def test_cells_and_statuses(self):
        cells = gcdt.voronoi([[1, 1], [3, 3]], [[square(0, 4), square(1, 2)]])
        self.assertEqual(cells.areas.tolist(), [7, 8])
        meshes = gcdt.triangulate_each([[square(0, 1)], [square(0, np.nan)], [square(0, 2)]])
        self.assertEqual(
            (meshes.offsets.tolist(), meshes.statuses.tolist()), ([0, 2, 2, 4], [0, 3, 0])
        )

    @unittest.skipUnless(importlib.util.find_spec("shapely"), "needs Shapely")
    def test_shapely(self):
        import shapely

        ring = shapely.Polygon(square(0, 4), [square(1, 2)])
        items = [
            shapely.MultiPolygon([ring, shapely.box(5, 5, 6, 6)]),
            None,
            shapely.box(3, 3, 7, 4),
        ]
        self.assertTrue(gcdt.overlay(items).to_shapely()[0].equals(shapely.union_all(items)))
        self.assertEqual(gcdt.triangulate_each(items).offsets.tolist(), [0, 10, 10, 12])
        self.assertEqual(gcdt.voronoi(KITE, ring).areas.sum(), 15)


class Decomposition(unittest.TestCase):
    def test_hulls_are_in_place(self):
        vertices, faces = (
            np.vstack([CORNER[0], CORNER[0] + 5]),
            np.vstack([CORNER[1], np.add(CORNER[1], 4)]),
        )
        hulls = cuacd.decompose(vertices, faces)
        self.assertEqual(sorted(hull.vertices.max() for hull in hulls), [1, 6])
        self.assertEqual([hull.faces.max() for hull in hulls], [3, 3])
        self.assertEqual(len(cuacd.decompose(vertices, faces, 1, max_hulls=1)), 1)
        corners = np.indices((2, 2, 2)).reshape(3, 8).T * [2, 4, 6]
        sides = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
        [crate] = cuacd.decompose(corners, np.array(sides)[:, [0, 1, 2, 0, 2, 3]].reshape(12, 3))
        box = cuacd.decompose(crate, primitives=True)[0].primitive
        self.assertEqual((box.shape, box.half_size.tolist()), ("box", [1, 2, 3]))
        with self.assertRaisesRegex(cuacd.Error, "threshold is 7"):
            cuacd.decompose(vertices, faces, 7)

    def test_a_scene_places_its_instances(self):
        pair = (
            np.vstack([CORNER[0], CORNER[0] + [4, 0, 0]]),
            np.vstack([CORNER[1], np.add(CORNER[1], 4)]),
        )
        for x, touching in ((2, [[0, 1]]), (7, [])):
            place = np.eye(4)
            place[0, 3] = x
            scene = cuacd.decompose_scene([pair, CORNER], None, [np.eye(4), place], 1, max_hulls=1)
            self.assertEqual(
                (scene.touching.tolist(), list(map(len, scene.hulls))), (touching, [1, 1])
            )


if __name__ == "__main__":
    unittest.main()
