"""Uses cuacd's robots and levels in MuJoCo, PyBullet, USD and trimesh.

Usage: robots.py BUILD_DIRECTORY [FILE ...]

A file is a robot, or a mug in metres with z up, which so_arm100.xml lifts if it is among them.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import mujoco
import numpy as np
import pybullet
import trimesh
from pxr import Usd, UsdGeom, UsdPhysics

# A pin in a bearing with 0.5 mm of play. The bearing is in millimetres, and has no inertial.
HINGE_URDF = """<robot name="hinge">
  <link name="base"/>
  <link name="bearing"><collision><origin rpy="0.3 0.2 0.1"/>
    <geometry><mesh filename="ring.stl" scale="0.001 -0.001 0.001"/></geometry></collision></link>
  <link name="pin">
    <inertial><mass value="0.2"/><inertia ixx="1e-4" iyy="1e-4" izz="1e-4" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><mesh filename="pin.stl"/></geometry></collision></link>
  <joint name="a" type="continuous"><parent link="base"/><child link="bearing"/></joint>
  <joint name="b" type="continuous"><parent link="bearing"/><child link="pin"/>
    <origin rpy="0.3 0.2 0.1"/><axis xyz="0 0 1"/></joint>
</robot>"""
HINGE_MJCF = """<mujoco><compiler meshdir="meshes" eulerseq="zYx"/>
  <default><default class="mm"><mesh scale="0.001 0.001 0.001"/><geom type="mesh"/></default>
  </default>
  <asset><mesh class="mm" file="ring.stl" refpos="0 0 5" refquat="1 1 0 0"/><mesh file="pin.stl"/>
  </asset>
  <worldbody><frame euler="10 20 30"><body childclass="mm"><freejoint/><geom mesh="ring"/></body>
    <body axisangle="1 0 0 -90"><freejoint/><geom name="pin" type="mesh" mesh="pin"/></body></frame>
  </worldbody></mujoco>"""


def run(cuacd: Path, *words: object) -> None:
    subprocess.run([cuacd, *map(str, words), "--check"], check=True)


def write_hinges(folder: Path) -> list[Path]:
    (folder / "meshes").mkdir()
    for place in (folder, folder / "meshes"):
        trimesh.creation.annulus(20, 40, 20, sections=24).export(place / "ring.stl")
        trimesh.creation.cylinder(0.0193, 0.08, sections=24).export(place / "pin.stl")
    (folder / "hinge.urdf").write_text(HINGE_URDF)
    (folder / "hinge.xml").write_text(HINGE_MJCF)
    return [folder / "hinge.urdf", folder / "hinge.xml"]


def bounds_of(model: mujoco.MjModel) -> np.ndarray:
    """Of the meshes that collide, in the rest pose."""
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    points = []
    for geom in np.flatnonzero((model.geom_dataid >= 0) & (model.geom_contype > 0)):
        first, count = (
            a[model.geom_dataid[geom]] for a in (model.mesh_vertadr, model.mesh_vertnum)
        )
        own = model.mesh_vert[first : first + count]
        points.append(own @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom])
    return np.array([np.vstack(points).min(0), np.vstack(points).max(0)])


def pairs_in_contact(model: mujoco.MjModel) -> set[frozenset[int]]:
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return {frozenset(model.geom_bodyid[contact.geom]) for contact in data.contact}


def check_in_mujoco(before: Path, after: Path) -> None:
    """The robot holds still, unless it has links that collided before too."""
    new = mujoco.MjModel.from_xml_path(str(after))
    touching = pairs_in_contact(new)
    assert after.stem != "hinge" or not touching
    if "package://" not in before.read_text():  # which MuJoCo does not follow
        old = mujoco.MjModel.from_xml_path(str(before))
        assert touching <= pairs_in_contact(old)
        fields = ["jnt_type", "jnt_axis", "jnt_range", "body_pos", "actuator_gainprm"]
        for field in fields:
            assert np.array_equal(getattr(old, field), getattr(new, field)), field
        weighed = after.name != "hinge.urdf"  # MuJoCo takes a hollow mesh as fuller than it is
        assert not weighed or np.allclose(old.body_mass, new.body_mass, rtol=1e-9)
        assert not weighed or np.allclose(old.body_inertia, new.body_inertia, rtol=1e-6)
        assert np.abs(bounds_of(old) - bounds_of(new)).max() < 0.01 * np.ptp(bounds_of(old))
    new.opt.gravity[:] = 0
    data = mujoco.MjData(new)
    mujoco.mj_step(new, data, 500)
    drift = np.abs(data.qpos - new.qpos0).max()
    print(f"{after.name}: in MuJoCo {len(touching)} pairs touch, and it drifts by {drift:.1g}")
    assert touching or drift < 1e-6


def as_pybullet_reads(path: Path) -> list[tuple[object, ...]]:
    """Each joint, with its link's mass."""
    pybullet.resetSimulation()
    robot = pybullet.loadURDF(str(path), useFixedBase=True)
    return [
        (*pybullet.getJointInfo(robot, k)[1:14], pybullet.getDynamicsInfo(robot, k)[0])
        for k in range(pybullet.getNumJoints(robot))
    ]


def check_in_pybullet(before: Path, after: Path) -> None:
    old, new = as_pybullet_reads(before), as_pybullet_reads(after)
    given = slice(1 if after.name == "hinge.urdf" else 0, None)  # PyBullet guesses the other mass
    assert old[given] == new[given]
    print(f"{after.name}: PyBullet reads {len(new)} joints and their links as before")


def check_grip(arm: Path, mug: Path) -> None:
    """The jaws point down, one inside the mug and one outside, and close on its wall."""
    pose = [0, -1.57, 1.57, 1.57, -1.57, 0.25]
    spec = mujoco.MjSpec.from_file(str(arm))
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos[:] = pose
    mujoco.mj_forward(model, data)
    fixed, moving = (data.geom(f"{jaw}_jaw_pad_1").xpos for jaw in ("fixed", "moving"))
    inward = (moving - fixed) * [1, 1, 0] / np.linalg.norm((moving - fixed)[:2])
    points = np.vstack([trimesh.load_mesh(p).vertices for p in mug.parent.glob("mug_hull_*.obj")])
    rim = points[points[:, 2] > points[:, 2].max() - 0.005]
    centre = (rim.min(0) + rim.max(0)) / 2
    wall = rim[np.argmin(rim @ inward)]
    grip = centre + inward * ((wall - centre) @ inward)
    place = fixed + 0.003 * inward - grip + [0, 0, 0.018]
    spec.attach(mujoco.MjSpec.from_file(str(mug)), frame=spec.worldbody.add_frame(pos=place))
    stand = place + [*centre[:2], points[:, 2].min() - 0.005]
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.05, 0.05, 0.005], pos=stand)
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos[:6] = data.ctrl[:] = pose
    mujoco.mj_step(model, data, 200)
    start = data.xipos[-1].copy()
    for joint, change in ((5, -0.45), (1, -0.35)):
        for _ in range(100):
            data.ctrl[joint] += change / 100
            mujoco.mj_step(model, data, 5)
    mujoco.mj_step(model, data, 1000)
    rise = data.xipos[-1][2] - start[2]
    print(f"the gripper holds the mug of {model.body_mass[-1]:.3f} kg {rise:.3f} m up")
    assert rise > 0.03


def check_level(cuacd: Path, scratch: Path) -> None:
    """Two instances of a ring, one turned and enlarged, with names that need escaping."""
    scene = trimesh.Scene()
    names = ['a "ring" <1>', "2\\ring"]
    place = trimesh.transformations.rotation_matrix(1, [1, 2, 3]) @ np.diag([2, 2, 2, 1])
    place[:3, 3] = [5, 0, 0]
    scene.add_geometry(trimesh.creation.annulus(0.5, 1, 1, 8), names[0], "ring")
    scene.graph.update(names[1], matrix=place, geometry="ring")
    scene.export(scratch / "level.glb")
    outputs = [
        w for kind in ("usda", "glb", "xml", "urdf") for w in ("-o", scratch / f"out.{kind}")
    ]
    run(cuacd, scratch / "level.glb", "--engine", "unreal", "--free", *outputs)

    stage = Usd.Stage.Open(str(scratch / "out.usda"))
    bodies = [prim for prim in stage.Traverse() if prim.HasAPI(UsdPhysics.RigidBodyAPI)]
    hulls = [prim for prim in stage.Traverse() if prim.HasAPI(UsdPhysics.CollisionAPI)]
    assert [body.GetDisplayName() for body in bodies] == names
    assert {UsdPhysics.MeshCollisionAPI(h).GetApproximationAttr().Get() for h in hulls} == {
        "convexHull"
    }
    caches = UsdGeom.XformCache()
    points = np.array(
        [
            caches.GetLocalToWorldTransform(hull).Transform(point)
            for hull in hulls
            for point in UsdGeom.Mesh(hull).GetPointsAttr().Get()
        ]
    )
    assert np.allclose([points.min(0), points.max(0)], scene.bounds, atol=0.1)

    level = trimesh.load_scene(scratch / "out.glb")
    nodes = set(level.graph.nodes_geometry)
    assert {*names, *(f"UCX_{name}_00" for name in names)} <= nodes and len(nodes) == len(hulls) + 2
    assert np.allclose(level.bounds, scene.bounds, atol=0.1)
    for kind in ("xml", "urdf"):
        model = mujoco.MjModel.from_xml_path(str(scratch / f"out.{kind}"))
        assert np.count_nonzero(model.geom_contype) == len(hulls)
        assert np.allclose(bounds_of(model), scene.bounds, atol=0.1)
    print(f"USD, glTF, MJCF and URDF have the level's {len(hulls)} colliders in place")


def main(cuacd: Path, files: list[Path], scratch: Path) -> None:
    check_level(cuacd, scratch)
    pybullet.connect(pybullet.DIRECT)
    robots = [path for path in files if path.suffix in (".urdf", ".xml")]
    for robot in write_hinges(scratch) + robots:
        output = scratch / robot.name.replace(".", "-") / robot.name
        run(cuacd, robot, "-o", output)
        check_in_mujoco(robot, output)
        if robot.suffix == ".urdf":
            check_in_pybullet(robot, output)
    arm = scratch / "so_arm100-xml" / "so_arm100.xml"
    for mug in (path for path in files if path not in robots and arm.exists()):
        run(cuacd, mug, "-o", scratch / "mug.xml", "--free", "--visual", "--mass", 0.118)
        check_grip(arm, scratch / "mug.xml")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(sys.argv[1]) / "cuacd", [Path(name) for name in sys.argv[2:]], Path(directory))
