//! What a project's CMake files say of it. They are read and not run, so each answer is a guess.

use std::collections::BTreeSet;

use gates_config::parse_architectures;

use super::syntax::{self, Call};
use crate::commands::init::cuda;
use crate::commands::init::scan::{Scan, is_named_like_a_test};

pub const LISTS: &str = "CMakeLists.txt";
const ARCHS: &str = "CMAKE_CUDA_ARCHITECTURES";

const KEYWORDS_OF_INSTALL: [&str; 9] = [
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

/// Major and minor.
pub type Version = (u32, u32);

/// What a project says of its GPU architectures.
#[derive(Debug, PartialEq)]
pub enum Archs {
    Unspecified,
    /// A list that the command line overrides.
    Default(String),
    /// Its own choice, which a param would not change or cannot name.
    Fixed,
}

impl Archs {
    pub fn default_of(value: &str) -> Archs {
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

pub struct BuildFiles {
    top: Vec<Call>,
    others: Vec<Call>,
}

impl BuildFiles {
    pub fn read(scan: &Scan) -> BuildFiles {
        let calls_in = |name: &str| syntax::parse(&scan.read(name).unwrap_or_default());
        let mut others = scan.ending_in(&["/CMakeLists.txt", ".cmake"]);

        // The first is ours, and the second is written by a build.
        others
            .retain(|name| !name.starts_with(".config/") && !name.ends_with("cmake_install.cmake"));
        BuildFiles {
            top: calls_in(LISTS),
            others: others.into_iter().flat_map(calls_in).collect(),
        }
    }

    fn calls(&self) -> impl Iterator<Item = &Call> {
        self.top.iter().chain(&self.others)
    }

    fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Call> {
        self.calls().filter(move |call| call.name == name)
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.calls()
            .flat_map(|call| &call.arguments)
            .flat_map(|argument| argument.split([' ', ';']))
    }

    pub fn minimum_version(&self) -> Option<Version> {
        let mut numbers = self
            .named("cmake_minimum_required")
            .next()?
            .arguments
            .get(1)?
            .split('.');
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    }

    /// The names of all options, each with whether it is on by default.
    fn options(&self) -> impl Iterator<Item = (&str, bool)> {
        let is_option =
            |call: &&Call| call.name == "option" || (call.name == "set" && call.has("BOOL"));

        let is_on = |call: &Call| {
            ["ON", "TRUE", "YES", "1"]
                .iter()
                .any(|value| call.has(value))
        };

        self.calls()
            .filter(is_option)
            .map(move |call| (call.first(), is_on(call)))
    }

    /// Whether a call is made with the options at their defaults, as far as that is plain to see.
    fn is_made_by_default(&self, call: &Call) -> bool {
        call.conditions
            .iter()
            .all(|word| self.options().any(|(name, is_on)| is_on && name == word))
    }

    pub fn compiles_cuda(&self) -> bool {
        let is_required = |call: &Call| enables_cuda(call) && self.is_made_by_default(call);
        let mut reads_of_files = self.named("add_subdirectory").chain(self.named("include"));
        let are_all_read = reads_of_files.all(|call| self.is_made_by_default(call));
        self.top.iter().any(is_required) || (are_all_read && self.others.iter().any(is_required))
    }

    pub fn may_compile_cuda(&self) -> bool {
        self.calls().any(enables_cuda)
    }

    pub fn sets(&self, variable: &str) -> bool {
        self.named("set").any(|call| call.first() == variable)
    }

    pub fn uses_toolkit(&self) -> bool {
        let finds_it = |call: &Call| {
            call.name == "find_package" && ["CUDA", "CUDAToolkit"].contains(&call.first())
        };
        self.compiles_cuda()
            || self
                .top
                .iter()
                .any(|call| finds_it(call) && call.has("REQUIRED") && self.is_made_by_default(call))
    }

    pub fn archs(&self) -> Archs {
        if self
            .words()
            .any(|word| word == "CUDA_ARCHITECTURES" || cuda::is_arch_flag(word))
        {
            return Archs::Fixed;
        }

        let mut archs = Archs::Unspecified;
        for call in self.named("set").filter(|call| call.first() == ARCHS) {
            let is_cached = call.has("CACHE") && !call.has("FORCE");
            if !is_cached && !call.conditions.iter().any(|word| word.contains(ARCHS)) {
                return Archs::Fixed;
            }

            let values = call.arguments[1..]
                .iter()
                .take_while(|argument| *argument != "CACHE");
            archs = Archs::default_of(&Vec::from_iter(values.map(String::as_str)).join(";"));
        }
        archs
    }

    pub fn has_tests(&self) -> bool {
        let enables = |call: &Call| {
            call.name == "enable_testing" || (call.name == "include" && call.has("CTest"))
        };

        let adds = |call: &Call| {
            call.name == "add_test"
                || call.name.ends_with("_discover_tests")
                || call.name == "gtest_add_tests"
        };

        self.calls().any(enables) && self.calls().any(adds)
    }

    /// The files of the programs that `add_test` names, as they are written.
    pub fn sources_of_tests(&self) -> Vec<&str> {
        let is_run = |program: &&Call| self.named("add_test").any(|test| test.has(program.first()));
        self.named("add_executable")
            .filter(is_run)
            .flat_map(|call| call.arguments.iter().skip(1))
            .map(String::as_str)
            .collect()
    }

    /// Those named like `DEMO_BUILD_TESTS` or `DEMO_INSTALL`, whatever their defaults: a preset may turn one off.
    pub fn options_to_turn_on(&self) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        if self.has_tests() && self.named("include").any(|call| call.has("CTest")) {
            names.insert("BUILD_TESTING");
        }

        for (name, _) in self.options() {
            let words = Vec::from_iter(name.split('_').rev());
            let is_for_tests = self.has_tests() && ["TEST", "TESTS", "TESTING"].contains(&words[0]);

            // Not DEMO_FUZZ_TESTS, which needs more, and not DEMO_SKIP_INSTALL or NO_TESTS.
            let is_for_all = match words[1..] {
                [] => true,
                [only] => !["DISABLE", "NO", "SKIP", "WITHOUT"].contains(&only),
                [before, ..] => ["BUILD", "ENABLE", "WITH", "UNIT"].contains(&before),
            };

            let is_identifier = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if (is_for_tests || words[0] == "INSTALL") && is_for_all && is_identifier {
                names.insert(name);
            }
        }
        names
    }

    pub fn python_module(&self) -> Option<&str> {
        let adders = [
            "nanobind_add_module",
            "pybind11_add_module",
            "python_add_library",
            "python3_add_library",
        ];
        self.calls()
            .find(|call| adders.contains(&call.name.as_str()))
            .map(Call::first)
    }

    pub fn has_install_rules(&self) -> bool {
        self.named("install").next().is_some()
    }

    /// Whether the package has a program or a compiled library.
    pub fn ships_binaries(&self) -> bool {
        let is_interface = |target: &str| {
            self.named("add_library")
                .any(|call| call.first() == target && call.has("INTERFACE"))
        };

        if self.has_install_rules() {
            let is_keyword = |word: &&String| KEYWORDS_OF_INSTALL.contains(&word.as_str());
            let rules = self
                .named("install")
                .filter(|call| call.first() == "TARGETS");
            let mut targets = rules.flat_map(|call| {
                call.arguments[1..]
                    .iter()
                    .take_while(|word| !is_keyword(word))
            });
            return targets.any(|target| !is_interface(target));
        }

        let has_headers_alone = self.named("add_library").any(|call| call.has("INTERFACE"))
            && self
                .named("add_library")
                .all(|call| call.has("INTERFACE") || call.has("ALIAS"));
        let is_test = |call: &Call| self.has_tests() && is_named_like_a_test(call.first());
        !has_headers_alone
            || self
                .top
                .iter()
                .any(|call| call.name == "add_executable" && !is_test(call))
    }

    /// Whether the same files always give the same build. Not so if it asks git, the network, the clock or the host.
    pub fn depends_on_files_alone(&self) -> bool {
        !self.calls().any(looks_outside)
    }
}

fn enables_cuda(call: &Call) -> bool {
    ["project", "enable_language"].contains(&call.name.as_str()) && call.has("CUDA")
}

fn looks_outside(call: &Call) -> bool {
    const PREFIXES: [&str; 8] = [
        "add_custom_",
        "cpm",
        "exec",
        "externalproject_",
        "fetchcontent_",
        "find_",
        "pkg_",
        "try_run",
    ];

    // These come with the compilers, which are part of every key.
    if call.name == "find_package" && ["CUDAToolkit", "OpenMP", "Threads"].contains(&call.first()) {
        return false;
    }

    PREFIXES.iter().any(|prefix| call.name.starts_with(prefix))
        || ["DOWNLOAD", "RANDOM", "TIMESTAMP"].contains(&call.first())
        || call
            .arguments
            .iter()
            .any(|argument| argument.contains("ENV{") || argument == "native")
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

    #[test]
    fn architectures_are_the_projects_own_unless_it_leaves_them_open() {
        let default = || Archs::Default("70;80-real".to_owned());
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
                default(),
            ),
            (
                "if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)\nset(CMAKE_CUDA_ARCHITECTURES 70 80-real)\nendif()",
                default(),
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
        let with = |default: &str| {
            files(&format!(
                "option(GPU x {default})\nif(GPU)\nenable_language(CUDA)\nendif()"
            ))
        };

        assert!(
            with("ON").compiles_cuda()
                && !with("OFF").compiles_cuda()
                && with("OFF").may_compile_cuda()
        );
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
            assert!(!files(text).depends_on_files_alone(), "{text}");
        }
        assert!(files("find_package(Threads)\nadd_executable(a a.c)").depends_on_files_alone());
    }

    #[test]
    fn only_the_options_for_all_tests_and_for_installing_are_turned_on() {
        let text = "enable_testing()\nadd_test(a a)\noption(A_BUILD_TESTS x OFF)\noption(A_FUZZ_TESTS x OFF)\n\
                    option(LATEST x)\noption(NO_TESTS x)\nset(B_TEST OFF CACHE BOOL x)\noption(A_INSTALL x)";
        assert_eq!(
            Vec::from_iter(files(text).options_to_turn_on()),
            ["A_BUILD_TESTS", "A_INSTALL", "B_TEST"]
        );
    }

    #[test]
    fn a_program_that_is_installed_after_headers_is_a_binary() {
        let with = |targets: &str| {
            files(&format!(
                "add_library(h INTERFACE)\ninstall(TARGETS {targets} EXPORT e)"
            ))
        };
        assert!(with("h app").ships_binaries() && !with("h").ships_binaries());
    }
}
