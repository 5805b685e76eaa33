//! A small C program, and the usual ways of building it. Its compiler is a script that records
//! each call.

use super::{Project, finish};

/// A way of building the program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Ninja,
    /// CMake's generator for make.
    Makefiles,
    MakeWithDepfiles,
    PlainMake,
}

pub const TOOLS: [Tool; 4] = [
    Tool::Ninja,
    Tool::Makefiles,
    Tool::MakeWithDepfiles,
    Tool::PlainMake,
];

const CMAKE_LISTS: &str = "
cmake_minimum_required(VERSION 3.20)
set(CMAKE_C_COMPILER_FORCED 1)
project(app C)
file(GLOB sources src/*.c)
add_executable(app ${sources})
target_include_directories(app PRIVATE first second)
target_compile_definitions(app PRIVATE PARAM=${PARAM})
";

const MAKEFILE: &str = "
build/app: $(patsubst src/%.c,build/%.o,$(wildcard src/*.c))
\t$(CC) $^ -o $@
build/%.o: src/%.c
\tmkdir -p build
\t$(CMAKE_C_COMPILER_LAUNCHER) $(CC) -Ifirst -Isecond -DPARAM=$(PARAM) DEPFILES -c $< -o $@
-include $(wildcard build/*.d)
";

const MAIN: &str = r#"
#include <stdio.h>
#include <v.h>
int b(void);
int extra(void) __attribute__((weak));
int main(void) { printf("%d %d %d %d %d %d\n", A, b(), V, PARAM, COMPILER, extra ? extra() : 0); return 0; }
"#;

/// The test gate's script. It fails if the program's output starts with the text in `data/refused`.
const CHECK: &str = "build/app > \"$1\" && ! grep -q \"^$(cat data/refused)\" \"$1\"\n";

pub fn main_c(a: &str) -> String {
    format!("#define A {a}{MAIN}")
}

pub fn b_c(value: &str) -> String {
    format!("int b(void) {{ return {value}; }}\n")
}

fn cmake_steps(generator: &str) -> String {
    format!(
        "\"cmake -S . -B build -G '{generator}' -DPARAM={{{{ params.n }}}}\", 'cmake --build build'"
    )
}

/// The gates `build` and `test`. With `keeps_results` they declare their sources and outputs.
pub fn config(tool: Tool, keeps_results: bool) -> String {
    let steps = match tool {
        Tool::Ninja => cmake_steps("Ninja"),
        Tool::Makefiles => cmake_steps("Unix Makefiles"),
        Tool::MakeWithDepfiles | Tool::PlainMake => "'make PARAM={{ params.n }}'".to_owned(),
    };

    let (build, test) = if keeps_results {
        (
            "sources = ['src']\noutputs = ['build/app']",
            "sources = ['check.sh']",
        )
    } else {
        ("", "")
    };

    format!(
        "params = {{ n.default = 0, cache.default = 'none' }}\ncache.compiler = '{{{{ params.cache }}}}'\nhooks.pre-push = ['test']\n\
         [[gate]]\nname = 'build'\n{build}\nsteps = [{steps}]\n\
         [[gate]]\nname = 'test'\n{test}\nsteps = ['sh check.sh {{{{ tmp }}}}/printed']"
    )
}

impl Project {
    pub fn in_c(tool: Tool, keeps_results: bool) -> Project {
        let project = Project::with_c_sources(&config(tool, keeps_results));
        match tool {
            Tool::Ninja | Tool::Makefiles => project.write("CMakeLists.txt", CMAKE_LISTS),
            Tool::MakeWithDepfiles => {
                project.write("Makefile", MAKEFILE.replace("DEPFILES", "-MD -MP"))
            }
            Tool::PlainMake => project.write("Makefile", MAKEFILE.replace("DEPFILES", "")),
        };

        project
    }

    /// The program and its compiler, without a build file.
    pub fn with_c_sources(config: &str) -> Project {
        let project = Project::new(config);
        project
            .write("src/main.c", main_c("0"))
            .write("src/b.c", b_c("0"))
            .write("second/v.h", "#define V 0\n")
            .write("first/keep", "")
            .write("data/refused", "never")
            .write("check.sh", CHECK)
            .write(".gitignore", "build/\nlocal.h\n")
            .install_compiler(0);

        let compiler = project.outside.join("cc");
        project.env("CC", compiler)
    }

    /// Writes the compiler script, always to the same path. While `../hold` exists, the script
    /// writes half an object and waits. While `../pause` exists, it waits and then compiles.
    pub fn install_compiler(&self, version: usize) -> &Project {
        let script = format!(
            "#!/bin/sh\nfor word; do [ \"$last\" = -o ] && out=$word; last=$word; done\n\
             case \"$*\" in *' -E '*|-E*) ;; *-c*src/*.c*)\n\
             [ -e '{hold}' ] && echo half > \"$out\" && exec helper hold compile\n\
             [ -e '{pause}' ] && helper hold compile\n\
             helper mark \"$(basename \"$out\" | cut -d. -f1)\" ;; esac\nexec gcc -DCOMPILER={version} \"$@\"\n",
            hold = self.outside.join("hold").display(),
            pause = self.outside.join("pause").display()
        );

        self.write_executable("../cc", &script)
    }

    /// What the program prints.
    pub fn printed(&self) -> String {
        let outcome = finish(&mut self.tool(self.path("build/app")));
        outcome.stdout.trim().to_owned()
    }

    /// The files that were compiled since the last call, without their endings.
    pub fn take_compiled(&self) -> Vec<String> {
        let mut compiled = self.take_marks();
        compiled.sort();
        compiled
    }
}
