//! What a project's CMake files say of it. They are read and not run, so each answer is a guess.

use std::collections::BTreeSet;

use gates_config::parse_architectures;
use tracing::debug;

use super::syntax::{self, Call};
use super::version::Version;
use crate::commands::init::cuda;
use crate::commands::init::scan::{Scan, is_named_like_a_test};

/// The name of CMake's file in each folder.
pub(crate) const LISTS: &str = "CMakeLists.txt";

const ARCHS_VARIABLE: &str = "CMAKE_CUDA_ARCHITECTURES";

/// The words that end the list of targets in `install(TARGETS ...)`.
const INSTALL_KEYWORDS: [&str; 9] = [
    "ARCHIVE",
    "COMPONENT",
    "DESTINATION",
    "EXPORT",
    "FILE_SET",
    "INCLUDES",
    "LIBRARY",
    "PUBLIC_HEADER",
    "RUNTIME",
];

const PYTHON_MODULE_COMMANDS: [&str; 4] = [
    "nanobind_add_module",
    "pybind11_add_module",
    "python_add_library",
    "python3_add_library",
];

/// How the names of the commands start that run programs, download, or search the host.
const OUTWARD_COMMANDS: [&str; 8] = [
    "add_custom_",
    "cpm",
    "exec",
    "externalproject_",
    "fetchcontent_",
    "find_",
    "pkg_",
    "try_run",
];

/// What a project says of its GPU architectures.
#[derive(Debug, PartialEq)]
pub(crate) enum Archs {
    Unspecified,
    /// A list that the command line overrides.
    Default(String),
    /// The project's own choice, which a param would not change or cannot name.
    Fixed,
}

impl Archs {
    /// Judges a value of `CMAKE_CUDA_ARCHITECTURES` that the command line can override.
    pub(crate) fn of_default(value: &str) -> Archs {
        if parse_architectures(value).is_some() {
            Archs::Default(value.to_owned())
        } else if ["all", "all-major"].contains(&value) {
            Archs::Fixed
        } else {
            // Such as `native`, which would tie the package to this host's GPU.
            Archs::Unspecified
        }
    }
}

/// The calls in all the project's own CMake files.
pub(crate) struct BuildFiles {
    /// The calls in the root's CMakeLists.txt.
    top: Vec<Call>,
    /// The calls in all other files, whether or not the top one leads to them.
    others: Vec<Call>,
}

impl BuildFiles {
    pub(crate) fn read(scan: &Scan) -> BuildFiles {
        let mut names = scan.ending_in(&["/CMakeLists.txt", ".cmake"]);
        names.retain(|name| !is_generated(name));
        debug!("reading {LISTS} and {} other CMake files", names.len());

        BuildFiles {
            top: calls_in(scan, LISTS),
            others: names.iter().flat_map(|name| calls_in(scan, name)).collect(),
        }
    }

    /// All arguments of all calls, with lists and strings of flags taken apart.
    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.calls()
            .flat_map(|call| &call.arguments)
            .flat_map(|argument| argument.split([' ', ';']))
    }

    pub(super) fn fetches_content(&self) -> bool {
        let fetchers = ["fetchcontent_declare", "cpmaddpackage"];
        self.calls().any(|call| {
            fetchers
                .iter()
                .any(|name| call.name.eq_ignore_ascii_case(name))
        })
    }

    pub(super) fn sets(&self, variable: &str) -> bool {
        self.named("set").any(|call| call.first() == variable)
    }

    pub(super) fn minimum_version(&self) -> Option<Version> {
        let call = self.named("cmake_minimum_required").next()?;
        Version::parse(call.arguments.get(1)?)
    }

    /// Whether CUDA is enabled as a language with the options at their defaults.
    pub(super) fn compiles_cuda(&self) -> bool {
        if self.enables_cuda_by_default(&self.top) {
            return true;
        }

        // Which call leads to which file is not followed, so the others count only if all are read.
        let mut inclusions = self.named("add_subdirectory").chain(self.named("include"));
        inclusions.all(|call| self.is_made_by_default(call))
            && self.enables_cuda_by_default(&self.others)
    }

    /// Whether CUDA is enabled as a language anywhere, under whatever condition.
    pub(super) fn may_compile_cuda(&self) -> bool {
        self.calls().any(enables_cuda)
    }

    /// Whether the build needs a CUDA toolkit with the options at their defaults.
    pub(super) fn uses_toolkit(&self) -> bool {
        let mut requirements = self.top.iter().filter(|call| requires_toolkit(call));
        self.compiles_cuda() || requirements.any(|call| self.is_made_by_default(call))
    }

    /// Whether a library is named that comes with NVIDIA's driver, and not with the toolkit.
    pub(crate) fn links_driver(&self) -> bool {
        self.words()
            .any(|word| ["CUDA::cuda_driver", "CUDA::nvml", "cuda"].contains(&word))
    }

    pub(super) fn archs(&self) -> Archs {
        // A target's property and a flag of nvcc's are out of the variable's reach.
        let mut words = self.words();
        if words.any(|word| word == "CUDA_ARCHITECTURES" || cuda::is_arch_flag(word)) {
            return Archs::Fixed;
        }

        let mut archs = Archs::Unspecified;
        for call in self
            .named("set")
            .filter(|call| call.first() == ARCHS_VARIABLE)
        {
            if !yields_to_command_line(call) {
                return Archs::Fixed;
            }

            let values: Vec<&str> = call.rest().take_while(|word| *word != "CACHE").collect();
            archs = Archs::of_default(&values.join(";"));
        }
        archs
    }

    pub(super) fn has_tests(&self) -> bool {
        self.calls().any(enables_testing) && self.calls().any(adds_tests)
    }

    /// The sources of the programs that `add_test` names, as they are written.
    pub(super) fn sources_of_tests(&self) -> Vec<&str> {
        let mut sources = Vec::new();

        for program in self.named("add_executable") {
            if self.named("add_test").any(|test| test.has(program.first())) {
                sources.extend(program.rest());
            }
        }
        sources
    }

    /// The options that are named like `DEMO_BUILD_TESTS` or `DEMO_INSTALL`. Those that are on by
    /// default are listed too, since a preset may turn them off.
    pub(super) fn options_to_turn_on(&self) -> BTreeSet<&str> {
        let has_tests = self.has_tests();

        let mut names = BTreeSet::new();
        if has_tests && self.calls().any(includes_ctest) {
            names.insert("BUILD_TESTING");
        }

        for name in self.options().map(Call::first) {
            let is_wanted = match switched_on_by(name) {
                Some("INSTALL") => true,
                Some("TEST" | "TESTS" | "TESTING") => has_tests,
                _ => false,
            };
            if is_wanted {
                names.insert(name);
            }
        }
        names
    }

    /// The name of the first extension module for Python.
    pub(crate) fn python_module(&self) -> Option<&str> {
        self.calls()
            .find(|call| PYTHON_MODULE_COMMANDS.contains(&call.name.as_str()))
            .map(Call::first)
    }

    pub(super) fn has_install_rules(&self) -> bool {
        self.named("install").next().is_some()
    }

    /// Whether the package has a program or a compiled library.
    pub(super) fn ships_binaries(&self) -> bool {
        if self.has_install_rules() {
            let mut targets = self.installed_targets();
            return targets.any(|target| !self.is_interface_library(target));
        }

        !self.has_only_interface_libraries() || self.has_program_at_top()
    }

    /// The name of the first command that may ask git, the network, the clock or the host. With
    /// such a call, the same files need not give the same build.
    pub(super) fn first_that_looks_outside(&self) -> Option<&str> {
        let call = self.calls().find(|call| looks_outside(call))?;
        Some(&call.name)
    }

    fn calls(&self) -> impl Iterator<Item = &Call> {
        self.top.iter().chain(&self.others)
    }

    fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Call> {
        self.calls().filter(move |call| call.name == name)
    }

    /// The calls that declare an option, whose name is their first argument.
    fn options(&self) -> impl Iterator<Item = &Call> {
        self.calls()
            .filter(|call| call.name == "option" || (call.name == "set" && call.has("BOOL")))
    }

    fn is_option_on_by_default(&self, name: &str) -> bool {
        let mut declarations = self.options().filter(|call| call.first() == name);
        declarations.any(has_true_value)
    }

    /// Whether a call is made with the options at their defaults, as far as that is plain to see.
    fn is_made_by_default(&self, call: &Call) -> bool {
        let mut conditions = call.conditions.iter();
        conditions.all(|word| self.is_option_on_by_default(word))
    }

    fn enables_cuda_by_default(&self, calls: &[Call]) -> bool {
        calls
            .iter()
            .any(|call| enables_cuda(call) && self.is_made_by_default(call))
    }

    fn installed_targets(&self) -> impl Iterator<Item = &str> {
        self.named("install")
            .filter(|call| call.first() == "TARGETS")
            .flat_map(|call| {
                call.rest()
                    .take_while(|word| !INSTALL_KEYWORDS.contains(word))
            })
    }

    /// An interface library has only headers.
    fn is_interface_library(&self, target: &str) -> bool {
        self.named("add_library")
            .any(|call| call.first() == target && call.has("INTERFACE"))
    }

    fn has_only_interface_libraries(&self) -> bool {
        let libraries: Vec<&Call> = self.named("add_library").collect();

        libraries.iter().any(|call| call.has("INTERFACE"))
            && libraries
                .iter()
                .all(|call| call.has("INTERFACE") || call.has("ALIAS"))
    }

    /// Whether the top file has a program that is no test.
    fn has_program_at_top(&self) -> bool {
        let has_tests = self.has_tests();
        let mut programs = self.top.iter().filter(|call| call.name == "add_executable");

        programs.any(|program| !has_tests || !is_named_like_a_test(program.first()))
    }
}

fn calls_in(scan: &Scan, name: &str) -> Vec<Call> {
    match scan.read(name) {
        Some(text) => syntax::parse(&text),
        None => Vec::new(),
    }
}

/// Whether `init` or a build wrote this CMake file.
fn is_generated(name: &str) -> bool {
    name.starts_with(".config/") || name.ends_with("cmake_install.cmake")
}

fn has_true_value(call: &Call) -> bool {
    let true_values = ["ON", "TRUE", "YES", "1"];
    true_values.iter().any(|value| call.has(value))
}

fn enables_cuda(call: &Call) -> bool {
    ["project", "enable_language"].contains(&call.name.as_str()) && call.has("CUDA")
}

fn requires_toolkit(call: &Call) -> bool {
    call.name == "find_package"
        && ["CUDA", "CUDAToolkit"].contains(&call.first())
        && call.has("REQUIRED")
}

/// Whether a `set` of the architectures keeps a value that was given with `-D`.
fn yields_to_command_line(set: &Call) -> bool {
    let is_cache_default = set.has("CACHE") && !set.has("FORCE");
    let is_guarded = set
        .conditions
        .iter()
        .any(|word| word.contains(ARCHS_VARIABLE));

    is_cache_default || is_guarded
}

fn includes_ctest(call: &Call) -> bool {
    call.name == "include" && call.has("CTest")
}

fn enables_testing(call: &Call) -> bool {
    call.name == "enable_testing" || includes_ctest(call)
}

fn adds_tests(call: &Call) -> bool {
    call.name == "add_test"
        || call.name == "gtest_add_tests"
        || call.name.ends_with("_discover_tests")
}

/// The last word of an option's name, if the option seems to switch on all of that: `TESTS` for
/// `DEMO_BUILD_TESTS`. `None` for `DEMO_FUZZ_TESTS`, which needs more, and for `NO_TESTS`.
fn switched_on_by(option: &str) -> Option<&str> {
    if !option
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        return None;
    }

    let words: Vec<&str> = option.split('_').collect();
    match words[..] {
        [what] => Some(what),
        ["DISABLE" | "NO" | "SKIP" | "WITHOUT", _] => None,
        [_, what] | [.., "BUILD" | "ENABLE" | "WITH" | "UNIT", what] => Some(what),
        _ => None,
    }
}

fn looks_outside(call: &Call) -> bool {
    // These come with the compilers, which are part of every key.
    if call.name == "find_package" && ["CUDAToolkit", "OpenMP", "Threads"].contains(&call.first()) {
        return false;
    }

    OUTWARD_COMMANDS
        .iter()
        .any(|start| call.name.starts_with(start))
        || ["DOWNLOAD", "RANDOM", "TIMESTAMP"].contains(&call.first())
        || call.has("native")
        || call
            .arguments
            .iter()
            .any(|argument| argument.contains("ENV{"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(text: &str) -> BuildFiles {
        BuildFiles {
            top: syntax::parse(text),
            others: Vec::new(),
        }
    }

    fn cuda_behind_option(default: &str) -> BuildFiles {
        files(&format!(
            "option(GPU x {default})\nif(GPU)\nenable_language(CUDA)\nendif()"
        ))
    }

    fn installing(targets: &str) -> BuildFiles {
        files(&format!(
            "add_library(h INTERFACE)\ninstall(TARGETS {targets} EXPORT e)"
        ))
    }

    #[test]
    fn architectures_are_the_projects_own_unless_it_leaves_them_open() {
        for (text, expected) in [
            ("", Archs::Unspecified),
            ("set(CMAKE_CUDA_ARCHITECTURES 70)", Archs::Fixed),
            (
                "set_target_properties(a PROPERTIES CUDA_ARCHITECTURES 70)",
                Archs::Fixed,
            ),
            ("set(CMAKE_CUDA_FLAGS \"-O3 -arch=sm_70\")", Archs::Fixed),
            (
                "set(CMAKE_CUDA_ARCHITECTURES \"70;80-real\" CACHE STRING x)",
                Archs::Default("70;80-real".to_owned()),
            ),
            (
                "if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)\n\
                 set(CMAKE_CUDA_ARCHITECTURES 70 80-real)\nendif()",
                Archs::Default("70;80-real".to_owned()),
            ),
            (
                "if(NOT CMAKE_CUDA_ARCHITECTURES)\nset(CMAKE_CUDA_ARCHITECTURES native)\nendif()",
                Archs::Unspecified,
            ),
        ] {
            assert_eq!(files(text).archs(), expected, "{text}");
        }
    }

    #[test]
    fn cuda_behind_an_option_counts_if_that_is_on() {
        assert!(cuda_behind_option("ON").compiles_cuda());
        assert!(!cuda_behind_option("OFF").compiles_cuda());
        assert!(cuda_behind_option("OFF").may_compile_cuda());
        assert!(!files("project(cuda CXX) # CUDA").compiles_cuda());
    }

    #[test]
    fn a_build_that_asks_anything_but_its_files_gets_no_sources() {
        for text in [
            "execute_process(COMMAND git describe)",
            "find_package(Boost)",
            "set(a $ENV{A})",
            "string(TIMESTAMP t)",
        ] {
            assert!(files(text).first_that_looks_outside().is_some(), "{text}");
        }

        let plain = files("find_package(Threads)\nadd_executable(a a.c)");
        assert_eq!(plain.first_that_looks_outside(), None);
    }

    #[test]
    fn only_the_options_for_all_tests_and_for_installing_are_turned_on() {
        let text = "enable_testing()\nadd_test(a a)\n\
                    option(A_BUILD_TESTS x OFF)\noption(A_FUZZ_TESTS x OFF)\n\
                    option(LATEST x)\noption(NO_TESTS x)\n\
                    set(B_TEST OFF CACHE BOOL x)\noption(A_INSTALL x)";

        assert_eq!(
            Vec::from_iter(files(text).options_to_turn_on()),
            ["A_BUILD_TESTS", "A_INSTALL", "B_TEST"]
        );
    }

    #[test]
    fn a_program_that_is_installed_after_headers_is_a_binary() {
        assert!(installing("h app").ships_binaries());
        assert!(!installing("h").ships_binaries());
    }
}
