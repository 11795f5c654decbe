"""Tests of the installed Python package. dev/examples.py installs it and runs them."""

import importlib.util
import multiprocessing
import pickle
import signal
import unittest
import xml.etree.ElementTree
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


def needs(module):
    return unittest.skipUnless(importlib.util.find_spec(module), "needs " + module)


class Foreign:
    """The least that an array of another framework has."""

    def __init__(self, array):
        self.array = np.asarray(array)
        self.__dlpack__, self.__dlpack_device__ = (
            self.array.__dlpack__,
            self.array.__dlpack_device__,
        )

    def __array__(self, dtype=None, copy=None):
        return self.array

    def __array_namespace__(self):
        return Foreign

    @staticmethod
    def from_dlpack(array):
        return Foreign(np.from_dlpack(array))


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
            ("for each point: 4, not 1", KITE, {"heights": [1], "max_error": 1}),
            ("not 'neighbors'", KITE, {"also": "neighbors"}),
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

    def test_regions_topology_and_heights(self):
        segments = [[0, 1], [1, 2], [2, 3], [3, 0], [0, 2]]
        mesh = gcdt.triangulate(
            KITE,
            segments,
            regions=[[4, 0.5], [4, -0.5]],
            region_areas=[0.2, 0],
            heights=[0, 4, 8, np.nan],
            also=["neighbours", "edges"],
        )
        self.assertLessEqual(areas_of(mesh)[mesh.regions == 1].max(), 0.2)
        self.assertAlmostEqual(areas_of(mesh)[mesh.regions == 2].sum(), 4)
        np.testing.assert_allclose(mesh.heights, mesh.points[:, 0], atol=1e-12)
        self.assertEqual(np.sum(mesh.neighbours < 0), np.sum(mesh.edges[:, 3] < 0))
        self.assertEqual(gcdt.statistics()["steiner_points"], len(mesh.points) - 4)

    def test_points_are_located_also_after_other_calls(self):
        points = np.array(KITE, float)
        mesh, other = gcdt.triangulate(points), gcdt.triangulate(points)
        for own in (mesh, mesh, pickle.loads(pickle.dumps(mesh))):
            found, weights = own.locate([[1, 0.1], [9, 9]])
            np.testing.assert_allclose(weights[0] @ points[mesh.triangles[found[0]]], [1, 0.1])
            self.assertEqual(found[1], -1)
            seeded_triangles(1)
        points[:, 1] *= 9
        self.assertRaisesRegex(gcdt.Error, "has changed", other.locate, [[0, 0]])

    def test_results_are_of_the_inputs_kind(self):
        mesh = gcdt.triangulate(Foreign(KITE), [[0, 2]])
        self.assertEqual(mesh.triangles.array.tolist(), [[1, 2, 0], [3, 0, 2]])

    def test_ctrl_c_and_progress_end_a_long_call(self):
        def long_call(**more):
            gcdt.triangulate(np.random.default_rng(1).random((10**6, 2)), min_angle=40, **more)

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        self.assertRaises(KeyboardInterrupt, long_call)
        self.assertNotIn("ms_compute", gcdt.statistics())
        self.assertRaises(ZeroDivisionError, long_call, progress=lambda state: state.done / 0)
        self.assertRaisesRegex(
            gcdt.Error, "another", long_call, progress=lambda _: seeded_triangles(1)
        )
        self.assertEqual(len(gcdt.triangulate(KITE).triangles), 2)

    def test_limits(self):
        self.addCleanup(gcdt.configure)
        gcdt.configure(threads=1, memory_limit=10_000)
        self.assertRaisesRegex(gcdt.Error, "memory limit", seeded_triangles, 1)

    def test_results_draw_themselves(self):
        for result, shapes in (gcdt.triangulate(KITE), 1), (gcdt.voronoi(KITE), 4):
            self.assertEqual(len(xml.etree.ElementTree.fromstring(result._repr_svg_())), shapes)
        self.assertIn("<path", cuacd.decompose(*CORNER)._repr_svg_())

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

    @needs("shapely")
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
        self.assertEqual(gcdt.voronoi(shapely.points(KITE), ring).areas.sum(), 15)
        self.assertAlmostEqual(areas_of(gcdt.triangulate(items, min_angle=30)).sum(), 19)
        self.assertEqual(
            shapely.area(gcdt.overlay(items, groups=[5, 0, 2]).to_shapely()).tolist(), [4, 16]
        )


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

    def test_a_list_gives_what_each_mesh_does(self):
        meshes = [(CORNER[0] * size, CORNER[1]) for size in (1, 2, 3)]
        for hulls, mesh in zip(cuacd.decompose_each(meshes), meshes, strict=True):
            np.testing.assert_array_equal(hulls[0].vertices, cuacd.decompose(*mesh)[0].vertices)
            self.assertAlmostEqual(hulls.inertia.volume, mesh[0].max() ** 3 / 6)
        self.assertEqual(cuacd.decompose(*CORNER, keep_pieces=True).pieces[0][1], 0)
        self.assertRaisesRegex(TypeError, "max_hull", cuacd.decompose, *CORNER, max_hull=1)
        self.assertRaisesRegex(
            cuacd.Error, "closed", cuacd.decompose, CORNER[0], CORNER[1][:3], closed_only=True
        )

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


class DropIns(unittest.TestCase):
    def test_triangle(self):
        drawing = {
            "vertices": [*square(0, 2), [1, 1], [9, 9]],
            "segments": [[0, 1], [1, 2], [2, 3], [3, 0], [0, 4]],
            "segment_markers": [0, 5, 6, 0, 0],
            "vertex_attributes": [[0], [2], [2], [0], [1], [9]],
            "regions": [[1, 0.5, 7, 0.1]],
        }
        out = gcdt.triangle.triangulate(drawing, "p")
        self.assertEqual(out["vertex_markers"].tolist(), [[1], [5], [5], [6], [0], [0]])
        self.assertEqual(out["segment_markers"].tolist(), [[1], [5], [6], [1], [0]])
        self.assertEqual(len(gcdt.triangle.triangulate(drawing, "pj")["vertices"]), 5)
        for switches, bound in ("pq30Aao2", 0.1), ("rpa0.01", 0.01):
            drawing = gcdt.triangle.triangulate(drawing, switches)
            areas = areas_of(gcdt.Mesh(drawing["vertices"], drawing["triangles"][:, :3]))
            self.assertTrue(0 < areas.min() and areas.max() <= bound and np.isclose(areas.sum(), 4))
            self.assertEqual(set(drawing["triangle_attributes"].ravel()), {7})
            np.testing.assert_allclose(
                drawing["vertex_attributes"], drawing["vertices"][:, :1], atol=1e-12
            )
        self.assertRaisesRegex(
            gcdt.Error, "unknown switch 'u'", gcdt.triangle.triangulate, drawing, "pu"
        )

    def test_delaunay(self):
        mesh, queries = gcdt.Delaunay([*KITE, KITE[0]]), np.array([[[1, 0.1], [9, 9], [np.nan, 0]]])
        [[t, *outside]] = mesh.find_simplex(queries)
        weights = mesh.transform[t, :2] @ (queries[0, 0] - mesh.transform[t, 2])
        np.testing.assert_allclose(
            [*weights, 1 - weights.sum()] @ mesh.points[mesh.simplices[t]], [1, 0.1]
        )
        self.assertEqual((outside, len(mesh.convex_hull), mesh.coplanar[0, 2]), ([-1, -1], 4, 0))
        self.assertEqual(np.diff(mesh.vertex_neighbor_vertices[0]).tolist(), [2, 3, 2, 3, 0])

    def test_coacd(self):
        [[vertices, faces]] = cuacd.run_coacd(cuacd.Mesh(*CORNER), 0.1, mcts_nodes=5, decimate=True)
        self.assertEqual((vertices.shape, faces.shape), ((4, 3), (4, 3)))


class OnTheGpu(unittest.TestCase):
    def check(self, to_gpu, to_host):
        points = np.random.default_rng(1).random((100_000, 2), np.float32)
        wanted, given = gcdt.triangulate(points, [[0, 1], [2, 3]], device="cpu"), to_gpu(points.T).T
        mesh = gcdt.triangulate(given, to_gpu(np.array([[0, 1], [2, 3]])))
        self.assertEqual(mesh.triangles.__dlpack_device__(), given.__dlpack_device__())
        np.testing.assert_array_equal(to_host(mesh.triangles), wanted.triangles)
        np.testing.assert_array_equal(to_host(mesh.points), wanted.points)
        np.testing.assert_array_equal(
            to_host(mesh.locate(given / 2)[0]), wanted.locate(points / 2)[0]
        )
        parts = gcdt.triangulate_each(gcdt.voronoi(given, [[square(0, 1)]]))
        self.assertAlmostEqual(
            areas_of(gcdt.Mesh(to_host(parts.points), to_host(parts.triangles))).sum(), 1
        )
        self.assertEqual(
            to_host(cuacd.decompose(*(to_gpu(np.array(a)) for a in CORNER))[0].vertices).sum(), 3
        )
        self.assertEqual(tuple(gcdt.triangulate(given[:2]).triangles.shape), (0, 3))
        self.assertRaisesRegex(gcdt.Error, "segments: row 0", gcdt.triangulate, given, given)
        self.assertRaisesRegex(gcdt.Error, "first array", gcdt.triangulate, points, given)

    def setUp(self):
        try:
            gcdt.triangulate(KITE, device="gpu")
        except gcdt.Error as error:
            self.skipTest(str(error))

    @needs("torch")
    def test_torch(self):
        import torch

        self.check(lambda a: torch.from_numpy(a).cuda(), lambda a: a.cpu().numpy())
        with torch.cuda.stream(torch.cuda.Stream()):
            points = torch.zeros(4, 2, device="cuda")
            kite = torch.tensor(KITE, device="cuda")
            torch.cuda._sleep(10**8)
            points += kite
            self.assertEqual(len(gcdt.triangulate(points.bfloat16().requires_grad_()).triangles), 2)

    @needs("cupy")
    def test_cupy(self):
        import cupy

        with cupy.cuda.Stream(non_blocking=True):
            self.check(cupy.asarray, cupy.asnumpy)

    @needs("jax")
    def test_jax(self):
        import jax

        self.check(jax.numpy.asarray, np.asarray)


if __name__ == "__main__":
    unittest.main()
