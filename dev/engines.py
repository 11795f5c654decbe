"""Loads cuacd's output in MuJoCo and trimesh: python3 dev/engines.py BUILD_DIRECTORY."""

import subprocess
import sys
import tempfile
from pathlib import Path

import mujoco
import numpy as np
import trimesh


def decompose(cuacd: Path, mesh: trimesh.Trimesh, stem: Path, *options: str) -> None:
    source = stem.with_name(stem.name + "-input.obj")
    mesh.export(source, digits=17)
    outputs = [f"{stem}.{kind}" for kind in ("obj", "glb", "xml", "urdf")]
    arguments = [word for path in outputs for word in ("-o", path)]
    subprocess.run([cuacd, source, "--check", "--quiet", *arguments, *options], check=True)


def check_hulls(stem: Path) -> int:
    """Returns the number of hulls, which every format must agree on."""
    singles = [trimesh.load_mesh(path) for path in stem.parent.glob(f"{stem.name}_hull_*.obj")]
    glb = trimesh.load_scene(f"{stem}.glb").dump()
    obj = trimesh.load_scene(f"{stem}.obj", split_objects=True, group_material=False).dump()
    for hull in [*singles, *glb, *obj]:
        assert isinstance(hull, trimesh.Trimesh)
        assert hull.is_watertight and hull.is_convex and hull.volume > 0, stem
    geoms = [mujoco.MjModel.from_xml_path(f"{stem}.{kind}").ngeom for kind in ("xml", "urdf")]
    assert {len(glb), len(obj), *geoms} == {len(singles)}, stem
    return len(singles)


def resting_height(model_path: str, start: list[float], radius: float) -> float:
    """Drops a ball onto the model, which stands on a floor at z = 0."""
    spec = mujoco.MjSpec.from_file(model_path)
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[5, 5, 1])
    ball = spec.worldbody.add_body(pos=start)
    ball.add_freejoint()
    ball.add_geom(size=[radius, 0, 0])
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, 2000)
    return float(data.qpos[2])


def container(wall: float) -> trimesh.Trimesh:
    """The unit cube, open at the top. With no wall thickness it is five bare faces."""
    outer = trimesh.creation.box(bounds=[[0, 0, 0], [1, 1, 1]])
    sides = outer.faces[outer.face_normals[:, 2] < 0.5]
    if wall == 0:
        return trimesh.Trimesh(outer.vertices, sides)
    inner = np.clip(outer.vertices, wall, [1 - wall, 1 - wall, 1])
    rim = [(a, b) for face in sides for a, b in zip(face, np.roll(face, -1), strict=True)]
    top = [(a, b) for a, b in rim if (b, a) not in rim]
    lips = [face for a, b in top for face in ([b, a, a + 8], [b, a + 8, b + 8])]
    return trimesh.Trimesh([*outer.vertices, *inner], [*sides, *(sides[:, ::-1] + 8), *lips])


def tube(outer: float, inner: float, height: float, sections: int) -> trimesh.Trimesh:
    mesh: trimesh.Trimesh = trimesh.creation.annulus(inner, outer, height, sections)
    mesh.apply_translation([0, 0, height / 2])
    return mesh


def bottle() -> trimesh.Trimesh:
    """One sheet, with a neck of radius 0.15."""
    profile = [[0, 0], [0.4, 0], [0.4, 0.6], [0.15, 0.8], [0.15, 1]]
    mesh: trimesh.Trimesh = trimesh.creation.revolve(profile, sections=24)
    return mesh


def room() -> trimesh.Trimesh:
    """The unit cube as bare faces, lying so that its door is at the top."""
    mesh = trimesh.creation.box(bounds=[[0, 0, 0], [1, 1, 1]]).subdivide().subdivide()
    x, y, z = mesh.triangles_center.T
    mesh.update_faces(~((z > 0.99) & (abs(x - 0.5) < 0.25) & (y < 0.75)))
    return mesh


def check_mass(cuacd: Path, scratch: Path) -> None:
    """A tube in millimetres weighs what its solid does, however loose the hulls are."""
    mesh = tube(50, 48, 80, 32)
    decompose(cuacd, mesh, scratch / "weighed", "--scale", "0.001", "-c", "1")
    mesh.apply_scale(0.001)
    body = mujoco.MjModel.from_xml_path(str(scratch / "weighed.xml")).body(1)
    assert np.allclose(body.mass, 1000 * mesh.volume, rtol=1e-4)
    assert np.allclose(body.ipos, mesh.center_mass, atol=1e-6)
    moments = 1000 * mesh.principal_inertia_components
    assert np.allclose(sorted(body.inertia), sorted(moments), rtol=1e-4)
    print(f"the tube weighs {body.mass[0]:.5f} kg")


def check_one_scene(cuacd: Path, scratch: Path) -> None:
    """Two meshes of one name, and one at a map's coordinates, load together and in place."""
    far = [612345.5, 5432109.25, 100]
    for folder, size, centre in (("a", 1, [0, 0, 0]), ("b", 2, [5, 0, 0]), ("c", 0.2, far)):
        (scratch / folder).mkdir()
        box = trimesh.creation.box([size] * 3).apply_translation(centre)
        decompose(cuacd, box, scratch / folder / "model")
    includes = "".join(f'<include file="{folder}/model.xml"/>' for folder in "abc")
    (scratch / "scene.xml").write_text(f"<mujoco>{includes}</mujoco>")
    for path, geom in (("scene.xml", 2), ("c/model.urdf", 0)):
        model = mujoco.MjModel.from_xml_path(str(scratch / path))
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        assert np.abs(data.geom_xpos[geom] - far).max() < 1e-6, path
        assert np.abs(model.geom_size[geom] - 0.1).max() < 1e-6, path
    print("three models load in one scene, one of them far from the origin")


def check_primitives(cuacd: Path, scratch: Path) -> None:
    """Turned shapes are native in both formats, and where the mesh has them."""
    turn = trimesh.transformations.rotation_matrix(0.7, [1, 2, 3])
    shapes = {
        "box": trimesh.creation.box([0.2, 0.4, 0.8]),
        "sphere": trimesh.creation.icosphere(3, 0.3),
        "capsule": trimesh.creation.capsule(0.8, 0.2),
        "cylinder": trimesh.creation.cylinder(0.2, 0.8, sections=48),
    }
    for name, mesh in shapes.items():
        mesh.apply_transform(turn).apply_translation([1, 2, 3])
        decompose(cuacd, mesh, scratch / name, "--primitives")
        for kind in ("xml", "urdf"):
            model = mujoco.MjModel.from_xml_path(f"{scratch / name}.{kind}")
            data = mujoco.MjData(model)
            mujoco.mj_forward(model, data)
            assert model.nmesh == 0, name
            assert kind == "urdf" or mujoco.mjtGeom(model.geom_type[0]).name.endswith(name.upper())
            for centre in mesh.triangles_center[::7]:
                way = mesh.centroid - centre
                start, hit = centre - way, np.zeros(1, np.int32)
                reach = mujoco.mj_ray(model, data, start, way, None, True, -1, hit)
                assert 0.97 < reach < 1.0001, (name, kind, reach)
    print("a box, a sphere, a capsule and a cylinder are native and in place")


def check_level(cuacd: Path, scratch: Path) -> None:
    """A vase that is set down on its base stays upright."""
    profile = [[0, 0], [0.2, 0], [0.35, 0.25], [0.3, 0.5], [0.12, 0.7], [0.2, 0.9], [0, 0.9]]
    decompose(cuacd, trimesh.creation.revolve(profile, sections=48), scratch / "vase")
    spec = mujoco.MjSpec.from_file(str(scratch / "vase.xml"))
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[5, 5, 1])
    spec.worldbody.first_body().add_freejoint()
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, 2000)
    tilt = np.degrees(2 * np.hypot(*data.qpos[4:6]))
    print(f"the vase rests {tilt:.3f} degrees from level, at z = {data.qpos[2]:.5f}")
    assert tilt < 0.2 and abs(data.qpos[2]) < 0.001


def main(cuacd: Path, scratch: Path) -> None:
    square = trimesh.Trimesh([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], [[0, 1, 2], [0, 2, 3]])
    turn = trimesh.transformations.rotation_matrix(np.pi / 6, [1, 1, 0])
    meshes = {
        "container": container(0.02),
        "open-box": container(0),
        "bottle": bottle(),
        "room": room(),
        "tube": tube(0.5, 0.35, 0.4, 32),
        "tiny-tube": tube(0.005, 0.0048, 0.01, 64),
        "square": square,
        "turned-square": square.copy().apply_transform(turn),
        "plate": trimesh.creation.box([1, 1, 0.0001]),
    }
    for name, mesh in meshes.items():
        decompose(cuacd, mesh, scratch / name, "-t", "0.01" if name == "tiny-tube" else "0.05")
        print(f"{name}: {check_hulls(scratch / name)} hulls, all convex and watertight")
    check_one_scene(cuacd, scratch)
    check_mass(cuacd, scratch)
    check_primitives(cuacd, scratch)
    check_level(cuacd, scratch)
    drops = [
        ("bottle", [0.0, 0.0, 1.3], 0.1, (0.095, 0.105)),
        ("room", [0.5, 0.4, 1.4], 0.2, (0.195, 0.205)),
        ("container", [0.5, 0.5, 1.3], 0.1, (0.115, 0.15)),
        ("open-box", [0.5, 0.5, 1.3], 0.1, (0.095, 0.13)),
        ("tube", [0.0, 0.0, 0.8], 0.2, (0.195, 0.205)),
    ]
    for name, start, radius, (low, high) in drops:
        for kind in ("xml", "urdf"):
            height = resting_height(f"{scratch / name}.{kind}", start, radius)
            print(f"{name}.{kind}: the ball rests at z = {height:.4f}")
            assert low <= height <= high


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(sys.argv[1]) / "cuacd", Path(directory))
