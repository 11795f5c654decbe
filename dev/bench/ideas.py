"""The ideas that dev/bench/ablation.py turns off, each as edits to a copy of the source.

An edit is a text that must occur once, and its replacement. In that, @ is the text itself, and OFF
says whether the idea is off in this run.
"""

from dataclasses import dataclass

Edit = tuple[str, str]


@dataclass
class Idea:
    name: str
    whose: str
    instead: str
    edits: list[Edit]
    family: str = "uniform"  # these three are for gcdt
    size: int = 1_000_000
    with_transfers: bool = False


def when_off(text: str, statement: str) -> Edit:
    return text, f"if (OFF) {statement};\n@"


def unless_off(condition: str) -> Edit:
    return condition, "((@) && !OFF)"


def or_else(value: str, other: str) -> Edit:
    return value, f"(OFF ? {other} : @)"


def include(banner: str, header: str) -> Edit:
    return f"// ---- {banner} -", f'#include "dev/bench/{header}"\n@'


def constant(name: str, value: str, other: str) -> Edit:
    return f"constexpr uint32_t {name} = {value};", f"#define {name} (OFF ? {other}U : {value}U)\n"


def one_seed(depth: str) -> Edit:
    rest = "return insert_the_rest(backend, mesh, geometry, level.seed(), edge_at)"
    return when_off(
        "const bool is_sparse = level.run_count()", f"if (level.depth == {depth}) {rest}"
    )


BUILD, LONG = (
    "build_delaunay(backend_, all_, monitor_);\n        const bool refines",
    "1,000 segments, 100% long",
)
HUGE = 10_000_000
UNSAMPLED_WALKS = [
    or_else("walk_all(long_walk)", "walk_all(UINT32_MAX)"),
    unless_off("long_walks.size() > 0"),
]
NO_LARGE_POLYGONS = when_off("if (sides.size() <= least_size) return;", "return")

# These change nothing while no idea is off.
HOOKS: dict[str, list[Edit]] = {
    "common.cuh": [("// ---- Errors -", '#include "dev/bench/switch.h"\n@')],
    "cuacd.cu": [
        (
            "template <class Context>\nGEO_OUT_OF_LINE void warp_sort",
            '#include "dev/bench/ballot_quicksort.h"\n@',
        ),
        include("Caps", "divided_hull.h"),
    ],
    "gcdt.cu": [
        (
            "// Returns the triangles that have changed, some",
            '#include "dev/bench/history_tree.h"\n@',
        ),
        include("Levels", "one_seed.h"),
        (
            "const uint32_t count = suspects ?",
            "if (!late_flips.admits(level, suspects)) return;\n@",
        ),
        (
            "result_.segments_crossed = constraints.have_crossed();",
            "@ flip_to_delaunay(backend_, mesh(), geometry(), all_.whole(), Span<const uint32_t>{});",
        ),
        ("    return children;", "late_flips.keep_tree(backend, std::move(history));\n@"),
        (
            "const uint32_t count = roots.level.new_vertex_count();",
            "@ are_few = late_flips.keep_seed(backend, locator) || are_few;",
        ),
        (
            "return walk(mesh, g, nearby.near(rounded)",
            "if (BENCH_READ(history_tree).nodes.size > 0) return BENCH_READ(history_tree).locate(rounded, side);\n@",
        ),
    ],
}

GCDT = [
    Idea(
        "Morton order",
        "paper",
        "a random order",
        [
            or_else(
                "morton_key(grid.snap(points[i]))",
                "morton_key(grid.snap(points[i])) * 0x9e3779b97f4a7c15 << 2 >> 2",
            )
        ],
    ),
    Idea(
        "Integer predicates",
        "paper",
        "doubles first",
        [
            when_off(
                "const GridPoint p = a - d, q = b - d",
                "return incircle_sign_at(world.data, a.v, b.v, c.v, d.v)",
            ),
            when_off(
                "if (const int sign = grid_cross(b - a, d - c);",
                "return cross_sign(world[a.v], world[b.v], world[c.v], world[d.v])",
            ),
        ],
        size=HUGE,
    ),
    Idea("A Delaunay seed", "paper", "one of 16 points at most", [one_seed("level.coarsest - 1")]),
    Idea(
        "Flip propagation",
        "paper",
        "one flip a round",
        [("++steps > flip_patience", "++steps > (OFF ? 1 : flip_patience)")],
        size=100_000,
    ),
    Idea(
        "Many threads for a segment",
        "paper",
        "one",
        [
            or_else("1 + uint32_t(counts[i] / length_per_thread)", "1"),
            *UNSAMPLED_WALKS,
        ],
        LONG,
    ),
    Idea(
        "All constraints in one pass",
        "paper",
        "batches of 32",
        [
            when_off(
                "std::optional<Strips> strips = find_strips(",
                "batch.size = std::min(batch.size, 32U)",
            )
        ],
        LONG,
    ),
    Idea("Many levels", "ours", "the paper's one seed, of a 64th", [one_seed("2")], size=HUGE),
    Idea(
        "One thread for a root",
        "ours",
        "the paper's locate and split rounds",
        [when_off("Buffer<VertexId> points(backend, count);", "are_few = true")],
        size=HUGE,
    ),
    Idea(
        "Flips within tiles",
        "ours",
        "the paper's locks",
        [unless_off("!suspects && flip_within_tiles(backend, mesh, geometry, level, queue)")],
        size=HUGE,
    ),
    Idea(
        "Flips before constraints",
        "ours",
        "the paper's order",
        [when_off(BUILD, "late_flips.is_due = true")],
        LONG,
        HUGE,
    ),
    Idea(
        "The same, and walks to dividing points",
        "ours",
        "the paper's order and history tree",
        [when_off(BUILD, "late_flips.is_due = late_flips.keeps_tree = true")],
        LONG,
        HUGE,
    ),
    Idea(
        "Bowyer-Watson for wide cavities",
        "ours",
        "flips",
        [unless_off("survey_seed(backend, {mesh, level.seed(), edge_at}, geometry, is_sparse)")],
        "8 lines",
    ),
    Idea(
        "Counting slivers",
        "ours",
        "always looking for wide cavities",
        [when_off("if (is_sparse || count < enough) return", "is_sparse = true")],
        size=HUGE,
    ),
    Idea(
        "Sampling long walks",
        "ours",
        "shares by length alone",
        UNSAMPLED_WALKS,
        "box with a diagonal",
    ),
    Idea(
        "Thinning arcs",
        "ours",
        "the paper's rule",
        [
            or_else("thin_arcs(backend, out, sides)", "Ears()"),
            NO_LARGE_POLYGONS,
        ],
        "arch with a chord",
        100_000,
    ),
    Idea(
        "Large polygons by themselves",
        "ours",
        "the paper's rule",
        [NO_LARGE_POLYGONS],
        "box with a diagonal",
        100_000,
    ),
    Idea(
        "Staged copies",
        "ours",
        "the driver's",
        [unless_off("bytes >= Staging::buffer_bytes")],
        size=HUGE,
        with_transfers=True,
    ),
]

CUACD = [
    Idea(
        "Device heap",
        "paper",
        "CUDA's `malloc`",
        [
            when_off(
                "const auto size = uint32_t(geo::greater(size_t(3), bytes",
                "return ::malloc(bytes + 16)",
            ),
            when_off(
                "const Chunk* header = static_cast", "return ::free(const_cast<void*>(payload))"
            ),
        ],
    ),
    Idea(
        "Planes through creases",
        "paper",
        "only along axes",
        [("(marks.size > 0 ? through_creases : 0)", "(OFF ? 0 : @)")],
    ),
    Idea(
        "Look-ahead",
        "paper",
        "one cut",
        [
            (
                "trials = {worst, later_planes, planes, costs};",
                "@ if (OFF) { trials.per_subject = 0; break; }",
            )
        ],
    ),
    Idea("Merge", "paper", "none", [("if (options_.merge) merge(", "if (!OFF) @")]),
    Idea(
        "Wide blocks",
        "ours",
        "the paper's warp for each job",
        [or_else("waves * resident_warps() / count", "1")],
    ),
    Idea(
        "Quickhull in trial cuts",
        "ours",
        "the paper's divide and conquer",
        [
            (
                "const auto [inner, missed, area] =",
                "@ OFF ? measure_divided_hull(ctx, points, {tolerances.trial_hull, 0, tolerances.on_plane}) :",
            )
        ],
    ),
    Idea(
        "Merge sort",
        "ours",
        "the paper's ballot quicksort",
        [
            when_off(
                "const List<uint64_t, Context> spare(ctx, InShared{}, keys.size);",
                "return ballot_quicksort(ctx, keys)",
            )
        ],
    ),
    Idea(
        "Following 8 first cuts", "ours", "the paper's 94", [constant("paths_per_piece", "8", "94")]
    ),
    Idea(
        "Trial hulls of 64 vertices",
        "ours",
        "of any number",
        [constant("trial_vertices", "64", "2048")],
    ),
    Idea("Costs by thinness", "ours", "by volume", [or_else("sqrt(thinness)", "1")]),
    Idea(
        "Searching a simplified copy",
        "ours",
        "the piece",
        [unless_off("piece.solid.faces.size > most_searched_faces")],
    ),
    Idea(
        "A BVH split at medians",
        "ours",
        "Morton order",
        [unless_off("is_of_solid && order.size() > 1")],
    ),
]
