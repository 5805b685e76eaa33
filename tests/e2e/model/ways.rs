//! The ways of building one C program. Most hide a change from a build that goes by times alone.

use crate::support::{Project, finish, provided};

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Ninja,
    /// CMake's generator for make.
    Makefiles,
    MakeWithDepfiles,
    PlainMake,
    /// A stamp keeps the inner build from running again.
    ExternalProject,
    /// `file(COPY)` keeps a header's time, and the copy outlives its original.
    FileCopy,
    /// An earlier gate unpacks a header, always with the same old time.
    Sdk,
    /// `ar rcs` keeps the member of a source that is gone.
    Archive,
    /// The build asks `git describe`.
    Tag,
    Meson,
    /// It compares the times of the sources only, and not of the headers.
    Setuptools,
}

pub const WAYS: [Way; 11] = [
    Way::Ninja,
    Way::Makefiles,
    Way::MakeWithDepfiles,
    Way::PlainMake,
    Way::ExternalProject,
    Way::FileCopy,
    Way::Sdk,
    Way::Archive,
    Way::Tag,
    Way::Meson,
    Way::Setuptools,
];

/// They change what the program prints, and hide a compile error.
const OTHER_FLAGS: &str = "-Dbroken=5 -UCOMPILER -DCOMPILER=9";

const UNPACK_SDK: [&str; 2] = ["mkdir -p sdk", "tar -xf sdk.tar -C sdk"];

/// The variable goes into the cache, so only the first configure reads it.
const CMAKE_LISTS: &str = r#"
cmake_minimum_required(VERSION 3.20)
set(CMAKE_C_COMPILER_FORCED 1)
project(app C)
set(LEVEL $ENV{APP_LEVEL} CACHE STRING "")
set(root ${CMAKE_SOURCE_DIR})
set(headers ${root}/second)
set(tag 0)
CHANGES
file(GLOB sources ${root}/src/*.c)
add_executable(app ${sources})
target_include_directories(app PRIVATE ${root}/first ${headers})
target_compile_definitions(app PRIVATE PARAM=${PARAM}+${LEVEL}+${tag})
"#;

const AS_INNER_PROJECT: &str = "
cmake_path(GET CMAKE_SOURCE_DIR PARENT_PATH root)
set(headers ${root}/second)";

const COPY_HEADERS: &str = "
set(headers ${CMAKE_BINARY_DIR}/include)
file(COPY second/ DESTINATION ${headers})";

const DESCRIBE: &str = r#"
execute_process(COMMAND sh -c "git describe --tags --abbrev=0 || echo 0"
  WORKING_DIRECTORY ${root} OUTPUT_VARIABLE tag OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)"#;

const OUTER_CMAKE_LISTS: &str = r#"
cmake_minimum_required(VERSION 3.20)
project(outer NONE)
include(ExternalProject)
ExternalProject_Add(inner SOURCE_DIR ${CMAKE_SOURCE_DIR}/inner INSTALL_COMMAND ""
  CMAKE_ARGS -DPARAM=${PARAM} -DCMAKE_C_FLAGS=${CMAKE_C_FLAGS}
    -DCMAKE_RUNTIME_OUTPUT_DIRECTORY=${CMAKE_BINARY_DIR})
"#;

const MAKEFILE: &str = "
objects = $(patsubst src/%.c,build/%.o,$(wildcard src/*.c))
LINK
build/%.o: src/%.c
\tmkdir -p build
\t$(CMAKE_C_COMPILER_LAUNCHER) $(CC) $(CFLAGS) -Ifirst -Isecond -DPARAM=$(PARAM)+$(APP_LEVEL) DEPFILES -c $< -o $@
-include $(wildcard build/*.d)
";

const LINK_OBJECTS: &str = "build/app: $(objects)\n\t$(CC) $^ -o $@";

const LINK_ARCHIVE: &str = "build/app: build/libapp.a
\t$(CC) -Wl,--whole-archive $^ -Wl,--no-whole-archive -o $@
build/libapp.a: $(objects)
\tar rcs $@ $^";

const MESON_BUILD: &str = "
project('app', 'c')
sources = run_command('sh', '-c', 'ls src/*.c', check: true).stdout().split()
level = run_command('printenv', 'APP_LEVEL', check: true).stdout().strip()
executable('app', sources, include_directories: ['first', 'second'],
  c_args: '-DPARAM=@0@+@1@'.format(get_option('param'), level))
";

const SETUP_PY: &str = "
import glob, os, sys
from setuptools import Extension, setup
param = sys.argv.pop() + '+' + os.environ['APP_LEVEL']
setup(name='app', packages=[], ext_modules=[Extension(
    'app', ['module.c'] + sorted(glob.glob('src/*.c')), include_dirs=['first', 'second'],
    define_macros=[('main', 'app_main'), ('PARAM', param)])])
";

/// To import the extension is to run the program, so that it needs none of Python's headers.
const MODULE_C: &str = "
#include <stdlib.h>
int app_main(void);
void *PyInit_app(void) { exit(app_main()); }
";

/// It fails if the program's output starts with the text in `data/refused`.
const CHECK: &str = r#"
[ -n "$APP_SKIP" ] && exit
printed=$(sh app.sh) || exit
case $printed in "$(cat data/refused)"*) exit 1 ;; esac
"#;

/// It also tells the test what it has packed and where, since a push leaves no artifact.
const PACKAGE: &str = r#"
mkdir -p dist && sh app.sh > dist/printed || exit
echo "$(cat dist/printed):$(pwd -P)" > "$APP_PACKED"
"#;

impl Way {
    /// For `MODEL_TOOL`.
    pub fn name(self) -> &'static str {
        match self {
            Way::Ninja => "ninja",
            Way::Makefiles => "makefiles",
            Way::MakeWithDepfiles => "make-depfiles",
            Way::PlainMake => "make",
            Way::ExternalProject => "external-project",
            Way::FileCopy => "file-copy",
            Way::Sdk => "sdk",
            Way::Archive => "ar",
            Way::Tag => "tag",
            Way::Meson => "meson",
            Way::Setuptools => "setuptools",
        }
    }

    pub fn takes_a_compiler_cache(self) -> bool {
        matches!(
            self,
            Way::Ninja | Way::Makefiles | Way::MakeWithDepfiles | Way::PlainMake
        )
    }

    /// In each of these, `#` starts a comment.
    pub fn build_file(self) -> &'static str {
        match self {
            Way::MakeWithDepfiles | Way::PlainMake | Way::Archive => "Makefile",
            Way::Meson => "meson.build",
            Way::Setuptools => "setup.py",
            _ => "CMakeLists.txt",
        }
    }

    /// The steps of the gate `build`. A shell takes them too.
    fn steps(self, param: &str) -> Vec<String> {
        let generator = match self {
            Way::Makefiles => "'Unix Makefiles'",
            _ => "Ninja",
        };

        match self {
            Way::MakeWithDepfiles | Way::PlainMake | Way::Archive => {
                vec![format!("make PARAM={param}")]
            }
            Way::Meson => vec![
                format!("meson setup --reconfigure build -Dparam={param}"),
                "ninja -C build".to_owned(),
            ],
            Way::Setuptools => {
                let python = provided("SETUPTOOLS_PYTHON");
                vec![format!(
                    "'{python}' setup.py build_ext --build-lib build/lib {param}"
                )]
            }
            _ => vec![
                format!("cmake -S . -B build -G {generator} -DPARAM={param}"),
                "cmake --build build".to_owned(),
            ],
        }
    }

    /// What a user would type in place of `xtask build`.
    pub fn by_hand(self, param: usize) -> String {
        let mut commands = self.steps(&param.to_string());
        if self == Way::Sdk {
            commands.insert(0, UNPACK_SDK.join(" && "));
        }
        commands.join(" && ")
    }

    /// The same, with flags that the gate does not give, and that the build folder remembers.
    pub fn by_hand_with_other_flags(self, param: usize) -> String {
        let script = self
            .by_hand(param)
            .replace(
                "-B build",
                &format!("-B build '-DCMAKE_C_FLAGS={OTHER_FLAGS}'"),
            )
            .replace(
                "meson setup",
                &format!("meson setup '-Dc_args={OTHER_FLAGS}'"),
            );

        format!("export CFLAGS='{OTHER_FLAGS}' && {script}")
    }

    /// The gates `build`, `test` and `package`. With `keeps_results`, only `package` always runs.
    fn config(self, keeps_results: bool, cache: &str) -> String {
        let output = match self {
            Way::Setuptools => "build/lib",
            _ => "build/app",
        };

        let mut gates = Vec::new();
        if self == Way::Sdk {
            gates.push((
                format!("name = 'deps'\nsteps = {UNPACK_SDK:?}"),
                "sources = ['sdk.tar']\noutputs = ['sdk']".to_owned(),
            ));
        }
        gates.push((
            format!("name = 'build'\nsteps = {:?}", self.steps("{{ params.n }}")),
            format!("sources = ['src']\noutputs = ['{output}']"),
        ));
        gates.push((
            "name = 'test'\nsteps = ['sh check.sh']".to_owned(),
            "sources = ['check.sh']".to_owned(),
        ));

        let mut config = format!(
            "params.n.default = 0\ncache.compiler = '{cache}'\nhooks.pre-push = ['package']\n"
        );
        for (keys, declared_files) in gates {
            config += &format!("[[gate]]\n{keys}\n");
            if keeps_results {
                config += &format!("{declared_files}\n");
            }
        }
        config
            + "[[gate]]\nname = 'package'\nartifacts = ['dist/printed']\nsteps = ['sh package.sh']"
    }

    pub fn project(self, keeps_results: bool, cache: &str) -> Project {
        let project = Project::with_c_sources(&self.config(keeps_results, cache));
        project
            .write(self.build_file(), self.build_file_text())
            .write("second/keep", "")
            .write("app.sh", "exec build/app\n")
            .write("check.sh", CHECK)
            .write("package.sh", PACKAGE)
            .write(".gitignore", "/build/\n/dist/\n/sdk/\nlocal.h\n*.log\n");

        match self {
            Way::ExternalProject => {
                let inner = CMAKE_LISTS.replace("CHANGES", AS_INNER_PROJECT);
                project.write("inner/CMakeLists.txt", inner);
            }
            Way::Meson => {
                project.write(
                    "meson.options",
                    "option('param', type: 'integer', value: 0)\n",
                );
            }
            Way::Setuptools => {
                let python = provided("SETUPTOOLS_PYTHON");
                let import = format!("PYTHONPATH=build/lib exec '{python}' -S -c 'import app'\n");
                project.write("module.c", MODULE_C).write("app.sh", import);
            }
            _ => {}
        }
        self.pack_sdk(&project);

        let packed = project.outside.join("packed");
        project.env("APP_PACKED", packed)
    }

    fn build_file_text(self) -> String {
        match self {
            Way::Ninja | Way::Makefiles => CMAKE_LISTS.replace("CHANGES", ""),
            Way::FileCopy => CMAKE_LISTS.replace("CHANGES", COPY_HEADERS),
            Way::Sdk => CMAKE_LISTS.replace("CHANGES", "set(headers ${root}/sdk)"),
            Way::Tag => CMAKE_LISTS.replace("CHANGES", DESCRIBE),
            Way::ExternalProject => OUTER_CMAKE_LISTS.to_owned(),
            Way::MakeWithDepfiles => makefile(LINK_OBJECTS, "-MD -MP"),
            Way::PlainMake => makefile(LINK_OBJECTS, ""),
            Way::Archive => makefile(LINK_ARCHIVE, "-MD -MP"),
            Way::Meson => MESON_BUILD.to_owned(),
            Way::Setuptools => SETUP_PY.to_owned(),
        }
    }

    /// Makes `sdk.tar` hold what `second` does. It is left alone if it does already.
    pub fn pack_sdk(self, project: &Project) {
        if self != Way::Sdk {
            return;
        }

        let script = "tar --sort=name --mtime=2001-01-01 -cf ../sdk.tar -C second . && \
                      { cmp -s ../sdk.tar sdk.tar || cp ../sdk.tar sdk.tar; }";
        finish(project.tool("sh").args(["-c", script])).passes();
    }
}

fn makefile(link: &str, depfiles: &str) -> String {
    MAKEFILE.replace("LINK", link).replace("DEPFILES", depfiles)
}
