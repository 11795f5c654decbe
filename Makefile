# make            build/gcdt and build/cuacd
# make demo       runs both on data/, into build/demo/, on the GPU if there is one
# make test       builds and runs the tests; ONLY=TEXT keeps those whose names contain it
# make lib        shared libraries with a C interface, and their headers
# make install    the programs, libraries, headers and package files, into DESTDIR= and PREFIX=
# make examples   installs the Python package outside this directory, tests it, and runs the manual's examples
# make bench      times both programs beside their peers; SIZES=, DRAWINGS=, POLYGONS=, MESHES= pick inputs
# make interfaces times each feature through the programs, C and Python, from PYTHON=, at SIZES= and on FILES=
# make ablation   times both programs with each idea on and off, the papers' own ways included
# make growth     times the inputs that could be quadratic, at one size and at ten times that
# make heap       times MuJoCo on 50 bodies in a heap, with each tool's hulls of each of BODIES=
# make scenes     times cuacd on a level of 1,000 props, and on each of ROBOTS=
# make engines    uses the outputs in MuJoCo, PyBullet, USD, trimesh, scikit-fem and Shapely, from PYTHON=
# make clients    runs trimesh, sectionproperties, SciPy and obj2mjcf on the installed drop-ins
# make fuzz       runs libFuzzer on each of TARGETS= for SECONDS=; it needs clang
# make pictures   draws the pictures of docs/ again
# make lint       clang-format and clang-tidy
# make sanitize   the tests as plain C++, under ASan and UBSan, and under ThreadSanitizer
#
# ARCH="80 90" picks the GPUs to build for. The default is the GPUs found. If there is none, it is
# sm_90, and portable code that the driver compiles for any other GPU at the first start.
# NVCC= builds for the CPU alone, as does a machine without nvcc.

MAKEFLAGS += $(if $(filter clean,$(MAKECMDGOALS)),,-j$(shell nproc))
NVCC ?= $(shell command -v nvcc)
BUILD ?= build
WARNINGS := -Wall -Wextra $(if $(WERROR),-Werror)
PLAIN := $(CXX) -x c++ -std=c++17 -pthread $(WARNINGS)

ifeq ($(NVCC),)
COMPILE := $(PLAIN) -O2 $(CXXFLAGS)
LINK := $(CXX) -pthread $(CXXFLAGS)
else
supported = $(shell $(NVCC) --list-gpu-arch | sed -n 's/^compute_\([0-9]*\)$$/\1/p' | sort -n)
found = $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | tr -d .)
ARCH ?= $(filter $(supported),$(found))
oldest = $(firstword $(filter 7%,$(supported)))
gencode = '-gencode=arch=compute_$1,code=[sm_$2,compute_$1]'
COMPILE := $(NVCC) -std=c++17 -O2 --threads 0 $(addprefix -Xcompiler=,$(WARNINGS)) \
	$(if $(WERROR),-Werror all-warnings) \
	$(or $(foreach a,$(sort $(ARCH)),$(call gencode,$a,$a)),$(call gencode,$(oldest),90)) $(NVCCFLAGS)
LINK := $(NVCC) --no-device-link $(NVCCFLAGS)
endif

# The lock-step warp jumps between stacks, which the fortified longjmp takes for an overflow.
TEST_FLAGS := -DGEO_CHECKED -U_FORTIFY_SOURCE
PROGRAMS := $(BUILD)/gcdt $(BUILD)/cuacd
LIBRARIES := $(BUILD)/libgcdt.so $(BUILD)/libcuacd.so
HEADERS := $(BUILD)/gcdt.h $(BUILD)/cuacd.h
PREFIX ?= /usr/local
PRODUCT := common.cuh gcdt.cu cuacd.cu
IO := $(wildcard io/*.h)
HELPERS := $(wildcard dev/*/*.h)
SOURCES := $(PRODUCT) $(IO) $(HELPERS) $(BUILD)/command $(BUILD)/stb-flags
STB = $(file < $(BUILD)/stb-flags)
BENCH := $(BUILD)/bench/bench
SIZES ?= 1e4 1e5 1e6 1e7
MESHES ?= data
DRAWINGS ?= data/gear.poly
BODIES ?= data/goblet.obj
PYTHON ?= python3
# The paper's package is called cuacd too, so it needs an environment of its own.
PAPER_PYTHON ?= $(PYTHON)

.PHONY: all lib install demo pictures test examples bench interfaces ablation growth heap scenes fuzz engines clients lint format sanitize clean FORCE
all: $(PROGRAMS)

# Holds the compiler's command line, so that a change of ARCH or of flags builds again.
$(BUILD)/command: FORCE
	@mkdir -p $(BUILD)
	@echo "$(COMPILE)" | cmp -s - $@ || echo "$(COMPILE)" > $@

# The flags for stb, which only the programs use. If its headers are not installed, they are taken
# from the distribution's package, without root.
APT := -qq -o Dir::State::Lists=$(abspath $(BUILD))/stb/lists -o Dir::Cache=$(abspath $(BUILD))/stb \
	-o Acquire::Retries=0 -o Acquire::http::Timeout=10 -o APT::Sandbox::User=$$(id -un)
STB_PLACES := /usr/include/stb /usr/local/include/stb /usr/include $(BUILD)/stb/usr/include/stb
$(BUILD)/stb-flags:
	@mkdir -p $(BUILD)/stb/lists/partial
	@find_stb() { for d in $(STB_PLACES); do \
		test -f $$d/stb_image_write.h && echo "-DGEO_STB -isystem $$d" && return; done; }; \
	fetch() { apt-get -qq download libstb-dev || \
		{ timeout 60 apt-get $(APT) update && apt-get $(APT) download libstb-dev; }; }; \
	find_stb > $@ || { (cd $(BUILD)/stb && fetch && dpkg -x libstb-dev*.deb .) >/dev/null 2>&1; \
		find_stb > $@; } || echo "stb (libstb-dev) was not found: building without PNG and JPEG"

# One object serves the program and the library. Each linker drops what it does not use.
OBJECT_FLAGS := $(addprefix $(if $(NVCC),-Xcompiler=),-fPIC -fvisibility=hidden -ffunction-sections)
$(PROGRAMS:=.o): $(BUILD)/%.o: %.cu common.cuh $(IO) $(BUILD)/command $(BUILD)/stb-flags
	$(COMPILE) $(OBJECT_FLAGS) $(STB) -D$(shell echo $* | tr a-z A-Z)_C_INTERFACE -c $< -o $@

$(PROGRAMS): %: %.o
	$(LINK) -Xlinker --gc-sections $< -o $@

$(LIBRARIES): $(BUILD)/lib%.so: $(BUILD)/%.o
	$(LINK) -Xlinker --gc-sections -shared $< -o $@

$(HEADERS): $(BUILD)/%.h: %.cu $(BUILD)/command
	@{ printf '#pragma once\n#include <stddef.h>\n#include <stdint.h>\n'; \
		printf '#ifdef __cplusplus\nextern "C" {\n#endif\n\n'; \
		sed '1,/^.. Declarations/d; /^.. End of declarations/,$$d' $<; \
		printf '\n#ifdef __cplusplus\n}\n#endif\n'; } > $@

lib: $(LIBRARIES) $(HEADERS)

# Both kinds of package file find the prefix from their own place, so an installed tree may move.
VERSION = $(shell sed -n 's/.* version = "\(.*\)";.*/\1/p' common.cuh)
$(BUILD)/%.pc: common.cuh $(BUILD)/command
	@printf '%s\n' 'prefix=$${pcfiledir}/../..' 'Name: $*' 'Description: The C interface of $*' \
		'Version: $(VERSION)' 'Cflags: -I$${prefix}/include' 'Libs: -L$${prefix}/lib -l$*' > $@

$(BUILD)/%-config.cmake: $(BUILD)/command
	@printf '%s\n' 'if(NOT TARGET $*::$*)' '  add_library($*::$* SHARED IMPORTED)' \
		'  set_target_properties($*::$* PROPERTIES IMPORTED_NO_SONAME TRUE' \
		'    IMPORTED_LOCATION "$${CMAKE_CURRENT_LIST_DIR}/../../lib$*.so"' \
		'    INTERFACE_INCLUDE_DIRECTORIES "$${CMAKE_CURRENT_LIST_DIR}/../../../include")' 'endif()' > $@

install: all lib $(PROGRAMS:=.pc) $(PROGRAMS:=-config.cmake)
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/lib/pkgconfig' $(PROGRAMS:=.pc)
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/lib/cmake/gcdt' $(BUILD)/gcdt-config.cmake
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/lib/cmake/cuacd' $(BUILD)/cuacd-config.cmake
	install -D -t '$(DESTDIR)$(PREFIX)/bin' $(PROGRAMS)
	install -D -t '$(DESTDIR)$(PREFIX)/lib' $(LIBRARIES)
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/include' $(HEADERS)

$(BUILD)/tests: tests.cu $(SOURCES)
	$(COMPILE) $(TEST_FLAGS) $< -o $@

$(BUILD)/file-tests: dev/tests/main.cpp $(SOURCES)
	$(PLAIN) $(TEST_FLAGS) $(STB) -O1 $< -o $@

SANITIZE_address := -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZE_thread := -fsanitize=thread -Wno-tsan
$(BUILD)/%/file-tests: dev/tests/main.cpp tests.cu $(SOURCES)
	@mkdir -p $(@D) && ln -sf file-tests $(@D)/gcdt && ln -sf file-tests $(@D)/cuacd
	$(PLAIN) $(TEST_FLAGS) $(STB) -DWITH_ALGORITHM_TESTS -Og -g1 $(SANITIZE_$*) $< -o $@

$(BENCH): dev/bench/main.cu $(SOURCES)
	@mkdir -p $(@D)
	$(COMPILE) $< -o $@

$(BUILD)/bench/cgal: dev/bench/cgal.cpp
	@mkdir -p $(@D)
	@$(CXX) -std=c++17 -O3 -DNDEBUG $< -o $@ -lmpfr -lgmp 2>/dev/null || \
		echo "CGAL (libcgal-dev) was not found: timing without it"

demo: $(PROGRAMS)
	@mkdir -p $(BUILD)/demo
	@for file in data/*.node data/*.poly data/*.wkt data/*.obj; do \
		out=$(BUILD)/demo/$$(basename $${file%.*}); \
		picture=$$(test ! -s $(BUILD)/stb-flags || echo "-o $$out.png"); \
		case $$file in \
		*.obj) $(BUILD)/cuacd $$file $(if $(found),--device gpu) --check -o $$out.obj $$picture;; \
		*) $(BUILD)/gcdt $$file $(if $(found),--device gpu) --check -o $$out.node -o $$out.ele -o $$out.svg $$picture;; \
		esac || exit; \
	done

PICTURES := docs/pictures
pictures: $(PROGRAMS)
	$(BUILD)/gcdt data/gear.poly -o $(PICTURES)/gear.png
	$(BUILD)/gcdt data/gear.poly -q33 --colour angle -o $(PICTURES)/gear-refined.png
	$(BUILD)/gcdt data/parcels.wkt --op xor --with data/gear.poly -o $(PICTURES)/xor.png
	$(BUILD)/gcdt data/site.csv --voronoi --with data/site.geojson -o $(PICTURES)/cells.png
	$(BUILD)/gcdt data/chords.poly --trace $(BUILD)/frames
	for frame in 002-flip:seed 003-insert:insert 004-flip:flip 005-strips:strips 006-refill:refill \
		007-flip:final; do cp $(BUILD)/frames/$${frame%:*}.svg $(PICTURES)/gcdt-$${frame#*:}.svg; done
	$(BUILD)/cuacd data/goblet.obj -o $(PICTURES)/goblet.png --trace $(BUILD)/frames
	cp $(BUILD)/frames/002-pieces.png $(PICTURES)/cuacd-round-1.png
	cp $(BUILD)/frames/004-pieces.png $(PICTURES)/cuacd-round-3.png
	cp $$(ls $(BUILD)/frames/*-pieces.png | tail -n 1) $(PICTURES)/cuacd-round-last.png

# The last lines of the two test programs are summed.
test: $(BUILD)/tests $(BUILD)/file-tests $(PROGRAMS)
	@{ $(BUILD)/tests '$(ONLY)' || echo FAIL; $(BUILD)/file-tests $(BUILD) '$(ONLY)' || echo FAIL; } | \
		awk '/^[0-9]+ passed/ { p += $$1; f += $$3; s += $$5; next } { print; fflush() } \
		/^FAIL/ { bad = 1 } \
		END { print p + 0 " passed, " f + 0 " failed, " s + 0 " skipped"; exit bad || p == 0 }'

examples: all lib
	$(PYTHON) dev/examples.py $(BUILD)

# ThreadSanitizer is slow. These tests are large enough to use threads, and reach every stage.
TESTS_thread := family|random points take|hills stay|fans that|large side|many at|seeded polygons|seeded tangles get|two threads|in blocks|heap:|cuacd: seeded|cuacd limits: hulls|is dropped|a dome|a rod|jar is solid|tiles|directories|go where the error
sanitize: sanitize-address sanitize-thread
sanitize-%: $(BUILD)/%/file-tests
	$< $(<D) '$(or $(ONLY),$(TESTS_$*))'
.PRECIOUS: $(BUILD)/%/file-tests

bench: $(BENCH) $(BUILD)/bench/cgal
	PYTHON=$(PYTHON) $(BENCH) cdt $(BUILD)/bench $(SIZES)
	PYTHON=$(PYTHON) $(BENCH) gis $(BUILD)/bench $(SIZES)
	PYTHON=$(PYTHON) $(BENCH) overlay $(BUILD)/bench 1e6 $(POLYGONS)
	PYTHON=$(PYTHON) $(BENCH) quality $(BUILD)/bench $(DRAWINGS)
	PYTHON=$(PYTHON) PAPER_PYTHON=$(PAPER_PYTHON) $(BENCH) acd $(BUILD)/bench $(MESHES)
	PYTHON=$(PYTHON) $(BENCH) components $(BUILD)/bench
	$(BENCH) growth

interfaces: $(PROGRAMS)
	$(PYTHON) dev/bench/interfaces.py $(BUILD) 100 $(SIZES) $(FILES)

# The ablation is built from a copy of the source, which has a switch for each idea.
ABLATION := $(BUILD)/ablation
$(ABLATION)/gcdt.cu: $(wildcard dev/bench/*.py dev/bench/*.cu) $(SOURCES)
	$(PYTHON) -B dev/bench/ablation.py copy $(ABLATION)
$(ABLATION)/ablate_%: $(ABLATION)/gcdt.cu
	$(COMPILE) $(ABLATION)/dev/bench/$(@F).cu -o $@
ablation: $(ABLATION)/ablate_gcdt $(ABLATION)/ablate_cuacd
	$(PYTHON) -B dev/bench/ablation.py run $(ABLATION) $(MESHES)

growth: $(BENCH)
	$(BENCH) growth

heap: $(BUILD)/cuacd
	$(PYTHON) dev/bench/heap.py $< $(BODIES)

scenes: $(BUILD)/cuacd
	$(PYTHON) dev/bench/scenes.py $< $(ROBOTS)

# A finding is saved in $(BUILD)/fuzz/. Moved to dev/fuzz/inputs/, it becomes a test.
TARGETS ?= plane layers solid node poly ele csv geojson wkt shp dbf las asc svg png stdin obj stl ply off gltf dae urdf mjcf
SECONDS ?= 600
$(BUILD)/fuzzer: dev/fuzz/main.cpp $(SOURCES)
	clang++ -x c++ -std=c++17 -O1 -g -DGEO_CHECKED $(STB) \
		-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		-fsanitize-ignorelist=dev/fuzz/ignore.txt $< -o $@

fuzz: $(addprefix fuzz-,$(TARGETS))
fuzz-%: $(BUILD)/fuzzer
	@mkdir -p $(BUILD)/fuzz/$* && cp dev/fuzz/inputs/$*-* $(BUILD)/fuzz/$*
	FUZZ_TARGET=$* $< $(BUILD)/fuzz/$* -max_total_time=$(SECONDS) -max_len=2048 -timeout=300 \
		-verbosity=0 -print_final_stats=1 -artifact_prefix=$(BUILD)/fuzz/$*-

engines: $(PROGRAMS)
	$(PYTHON) dev/poisson.py $(BUILD)
	$(PYTHON) dev/geos.py $(BUILD) $(POLYGONS)
	$(PYTHON) dev/engines.py $(BUILD)
	$(PYTHON) dev/robots.py $(BUILD) $(ROBOTS)

clients:
	$(PYTHON) dev/clients.py

# The path analysis of the two programs is slow, and is not repeated for the files that include them.
TIDY_FLAGS := -x c++ -std=c++17 -DGEO_CHECKED $(WARNINGS)
lint: tidy-gcdt.cu tidy-cuacd.cu format $(addprefix tidy-dev-,tests bench fuzz) tidy-ablate_gcdt tidy-ablate_cuacd
format:
	clang-format --dry-run --Werror $(PRODUCT) $(IO) $(HELPERS) tests.cu dev/*/*.c*
tidy-%.cu:
	clang-tidy --quiet $*.cu -- $(TIDY_FLAGS) -DGCDT_C_INTERFACE -DCUACD_C_INTERFACE
tidy-dev-%:
	clang-tidy --quiet --checks=-clang-analyzer-* --header-filter='dev/$*/|dev/shapes/|tests.cu' \
		dev/$*/main.c* -- $(TIDY_FLAGS) -DWITH_ALGORITHM_TESTS
tidy-ablate_%: $(ABLATION)/gcdt.cu
	clang-tidy --quiet --config-file=.clang-tidy --checks=-clang-analyzer-* --header-filter='dev/bench/[a-z_]*\.h' \
		$(ABLATION)/dev/bench/ablate_$*.cu -- $(TIDY_FLAGS)

clean:
	rm -rf $(BUILD)
